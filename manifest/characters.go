package manifest

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// strayText is something that an editor, a web page or Git puts into a file, and that the
// parser's own message does not name.
type strayText struct {
	// pattern's first group is the text.
	pattern *regexp.Regexp
	// cause must be in the parser's message, for text that is harmless elsewhere in a file.
	cause *regexp.Regexp
	// anywhere says that it is wrong on any line, also one before the problem.
	anywhere     bool
	message, fix string
}

const oddSpace = `[\x{a0}\x{2000}-\x{200b}\x{202f}\x{2060}\x{3000}]`

var strayTexts = []strayText{
	{pattern: regexp.MustCompile(`^(<{7}|>{7})(?: |$)`), anywhere: true, message: "a Git conflict marker stands here", fix: "finish the merge"},
	{pattern: regexp.MustCompile("^(```|~~~)"), anywhere: true, message: "a Markdown fence (%s) stands here", fix: "delete the fence lines"},
	{pattern: regexp.MustCompile(`^ *(?:-|(?:- +)?[\w./-]+:)?(` + oddSpace + `)`), message: "%s stands where a space belongs", fix: "type a plain space in its place"},
	{pattern: regexp.MustCompile(`^ *(?:- *)?(\t)`), cause: regexp.MustCompile(`\btab\b|cannot start any token`), message: "this line is indented with a tab", fix: "indent with spaces"},
	{pattern: regexp.MustCompile(`([\x00-\x08\x0b\x0c\x0e-\x1f\x7f])`), cause: regexp.MustCompile(`control characters`), message: "the control character %s stands here", fix: "delete it"},
	{pattern: regexp.MustCompile(`(\x{fffd})`), cause: regexp.MustCompile(`UTF-8|Unicode`), message: "this byte is not UTF-8", fix: "save the file as UTF-8"},
}

// findStrayText names what may have caused a problem: the first stray text from that line on.
func findStrayText(content []byte, problem Diagnostic) (Diagnostic, bool) {
	number := 0
	for line := range bytes.Lines(bytes.TrimPrefix(content, []byte("\ufeff"))) {
		number++
		line = bytes.TrimRight(line, "\r\n")
		for _, stray := range strayTexts {
			// The parser may notice a line late.
			isTooEarly := number < problem.Line-1 && !stray.anywhere
			if isTooEarly || stray.cause != nil && !stray.cause.MatchString(problem.Message) {
				continue
			}
			if match := stray.pattern.FindSubmatchIndex(line); match != nil {
				at := Position{problem.File, number, utf8.RuneCount(line[:match[2]]) + 1}
				return errorAt(at, "invalid YAML: "+strings.Replace(stray.message, "%s", nameOfText(line[match[2]:match[3]]), 1), stray.fix), true
			}
		}
	}
	return problem, false
}

func nameOfText(text []byte) string {
	switch first, _ := utf8.DecodeRune(text); {
	case first == '\u00a0':
		return "a no-break space (U+00A0)"
	case first > unicode.MaxASCII:
		return fmt.Sprintf("an invisible character (%U)", first)
	case unicode.IsControl(first):
		return fmt.Sprintf("%U", first)
	}
	return string(text)
}
