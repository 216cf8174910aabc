package report

import (
	"io"
	"os"
	"unicode"

	"golang.org/x/term"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

// IsTerminal reports whether a person reads out as it is written.
func IsTerminal(out io.Writer) bool {
	file, isFile := out.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

// Untrusted returns a writer for an agent's output. On a terminal it shows control
// characters instead of obeying them; a pipe gets every byte. Close flushes it.
func Untrusted(out io.Writer) io.WriteCloser {
	if !IsTerminal(out) {
		return transform.NewWriter(out, transform.Nop)
	}
	return transform.NewWriter(out, runes.Map(func(r rune) rune {
		switch {
		case r == '\n' || r == '\t' || r == '\r' || !unicode.IsControl(r):
			return r
		case r < ' ':
			return '␀' + r
		}
		return unicode.ReplacementChar
	}))
}
