package report

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/axsync/axsync/internal/display"
)

// Fenced writes what draw shows on a colourless terminal as one Markdown code block, whose
// fence is longer than any run of backticks inside it.
func Fenced(out io.Writer, draw func(*Terminal)) {
	var text strings.Builder
	draw(NewTerminal(&text))
	fence := backticksFor(text.String(), 3)
	fmt.Fprintf(out, "%stext\n%s%s\n", fence, text.String(), fence)
}

func backticksFor(text string, least int) string {
	longest, run := 0, 0
	for _, r := range text {
		if run++; r != '`' {
			run = 0
		}
		longest = max(longest, run)
	}
	return strings.Repeat("`", max(least, longest+1))
}

// The limits of one piece of untrusted text, in bytes.
const (
	maxInline = 300
	maxLine   = 1000
)

// Code makes untrusted text a code span, in which nothing is a mention, a link or HTML.
func Code(text string) string {
	text = display.Shorten(Plain(text), maxInline)
	ticks := backticksFor(text, 1)
	if len(ticks) > 1 || text == "" {
		text = " " + text + " "
	}
	return ticks + text + ticks
}

var plainWords = regexp.MustCompile(`^([A-Za-z0-9'-]+[,.:;]?( |$))+$`)

// prose leaves plain words as they are, and makes any other text code.
func prose(text string) string {
	if len(text) <= maxInline && plainWords.MatchString(text) {
		return text
	}
	return Code(text)
}

// firstOf shows the first few items, and counts the rest.
func firstOf[T any](items []T, limit int, separator string, show func(T) string) string {
	var shown []string
	for _, item := range items[:min(len(items), limit)] {
		shown = append(shown, show(item))
	}
	text := strings.Join(shown, separator)
	if more := len(items) - len(shown); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}

// section is a list of plain lines that folds away.
type section struct {
	title string
	open  bool
	lines []string
}

// drawn gives the lines of a terminal's section without its heading, moved left so that
// their signs take colour in a diff block.
func drawn(draw func(*Terminal)) []string {
	var text strings.Builder
	draw(NewTerminal(&text))
	var lines []string
	for line := range strings.Lines(text.String()) {
		if rest, indented := strings.CutPrefix(strings.TrimRight(line, "\n"), "  "); indented {
			lines = append(lines, rest)
		}
	}
	return lines
}

// frameSize covers a section's tags and its note of a cut.
const frameSize = 300

// markdown takes at most limit bytes, and cuts between lines.
func (s section) markdown(limit int) string {
	var text strings.Builder
	fence, shown := "```", 0
	for _, line := range s.lines {
		line = display.Shorten(line, maxLine)
		wider := backticksFor(line, len(fence))
		if text.Len()+len(line)+2*len(wider)+len(s.title)+frameSize > limit {
			break
		}
		fence, shown = wider, shown+1
		text.WriteString(line + "\n")
	}
	open, cut := "", ""
	if s.open {
		open = " open"
	}
	if left := len(s.lines) - shown; left > 0 {
		cut = fmt.Sprintf("\n**Cut to fit:** %d of %d lines are not shown. `axsync plan` prints them all.\n", left, len(s.lines))
	}
	return fmt.Sprintf("\n<details%s><summary>%s</summary>\n\n%sdiff\n%s%s\n\n</details>\n%s", open, s.title, fence, &text, fence, cut)
}

// fit shares limit bytes among the sections: the short ones are whole, and the long ones equal.
func fit(sections []section, limit int) string {
	sections = slices.DeleteFunc(sections, func(s section) bool { return len(s.lines) == 0 })
	texts, order := make([]string, len(sections)), make([]int, len(sections))
	for i, s := range sections {
		texts[i], order[i] = s.markdown(limit), i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(len(texts[a]), len(texts[b])) })
	for done, i := range order {
		texts[i] = sections[i].markdown(limit / (len(order) - done))
		limit -= len(texts[i])
	}
	return strings.Join(texts, "")
}
