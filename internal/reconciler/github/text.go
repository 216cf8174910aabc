package github

import (
	"strings"
	"unicode"
)

// plainLine makes one line of at most limit characters, with no control characters and no
// 4-byte UTF-8, which GitHub refuses in a status.
func plainLine(text string, limit int) string {
	text = strings.Map(func(r rune) rune {
		switch {
		case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r):
			return ' '
		case r > 0xFFFF:
			return unicode.ReplacementChar
		default:
			return r
		}
	}, text)
	line := []rune(strings.Join(strings.Fields(text), " "))
	if len(line) > limit {
		line = append(line[:limit-1], '…')
	}
	return string(line)
}
