// Package display makes text fit to show to people: short, and with no secret in it.
package display

import (
	"strconv"
	"strings"
)

// Shorten keeps at most limit bytes, in whole characters, and marks a cut.
func Shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

// ShortCommit abbreviates a commit's ID as Git does.
func ShortCommit(id string) string { return id[:min(len(id), 7)] }

// Count gives "1 task" or "2 tasks".
func Count(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return strconv.Itoa(count) + " " + noun
}
