package report

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/charmbracelet/lipgloss"
)

// Terminal writes text, in colour if its writer is a terminal that wants it.
type Terminal struct {
	// Flags go into the commands that it suggests.
	Flags string

	out                                    io.Writer
	bold, faint, green, red, yellow, alarm lipgloss.Style
}

// NewTerminal returns a Terminal that writes to out.
func NewTerminal(out io.Writer) *Terminal {
	style := lipgloss.NewRenderer(out).NewStyle()
	colour := func(code string) lipgloss.Style { return style.Foreground(lipgloss.Color(code)) }
	return &Terminal{
		out: out, bold: style.Bold(true), faint: style.Faint(true),
		green: colour("2"), red: colour("1"), yellow: colour("3"), alarm: colour("3").Bold(true),
	}
}

func (t *Terminal) line(format string, values ...any) {
	fmt.Fprintln(t.out, strings.TrimRight(fmt.Sprintf(format, values...), " "))
}

// Plain makes text one line that cannot move the cursor, reorder itself or, in a GitHub
// Actions log, act as a workflow command.
func Plain(text string) string {
	text = strings.ReplaceAll(text, "##[", `##\[`)
	isUnsafe := func(r rune) bool { return !unicode.IsGraphic(r) || r == unicode.ReplacementChar }
	if !strings.ContainsFunc(text, isUnsafe) && !strings.HasPrefix(strings.TrimSpace(text), "::") {
		return text
	}
	var safe strings.Builder
	if strings.HasPrefix(strings.TrimSpace(text), "::") {
		safe.WriteByte('\\')
	}
	for _, r := range text {
		if isUnsafe(r) {
			safe.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// table aligns rows of untrusted text in columns.
func (t *Terminal) table(indent string, rows [][]string) {
	safe := make([][]string, len(rows))
	for i, row := range rows {
		for _, cell := range row {
			safe[i] = append(safe[i], Plain(cell))
		}
	}
	for _, line := range Columns(safe) {
		t.line("%s%s", indent, line)
	}
}

// Columns gives a line for each row, with the cells aligned. It escapes nothing.
func Columns(rows [][]string) (lines []string) {
	var aligned strings.Builder
	writer := tabwriter.NewWriter(&aligned, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(writer, strings.Join(row, "\t"))
	}
	_ = writer.Flush() // A strings.Builder takes everything.
	for line := range strings.Lines(aligned.String()) {
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	return lines
}

// Through returns a Terminal with the same colours that writes to a buffer instead.
func (t *Terminal) Through(buffer io.Writer) *Terminal {
	buffered := *t
	buffered.out = buffer
	return &buffered
}

// Verdict writes a command's closing line.
func (t *Terminal) Verdict(text string) { t.line("%s", t.bold.Render(Plain(text))) }
