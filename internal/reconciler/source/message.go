package source

import (
	"regexp"
	"slices"
	"strings"
)

var (
	paragraphBreak = regexp.MustCompile(`\n(?:[ \t\r]*\n)+`)
	trailerLine    = regexp.MustCompile(`^([A-Za-z0-9-]+)[ \t]*:(.*)$`)
	commentLine    = regexp.MustCompile(`(?m)^#.*\n?`)
	foldedLine     = regexp.MustCompile(`\r?\n[ \t]+`)
)

// subjectOf returns a commit message's first paragraph on one line.
func subjectOf(message string) string {
	return strings.Join(strings.Fields(paragraphBreak.Split(strings.TrimSpace(message), 2)[0]), " ")
}

// hasTrailer follows git-interpret-trailers: trailers are the last paragraph, never the first, if it
// holds nothing else, or if a quarter of its lines are trailers and Git itself wrote one of them.
func hasTrailer(message, key, value string) bool {
	title := paragraphBreak.Split(strings.TrimSpace(message), 2)
	if len(title) < 2 {
		return false
	}
	paragraphs := paragraphBreak.Split(strings.TrimRight(commentLine.ReplaceAllString(title[1], ""), " \t\r\n"), -1)
	lines := strings.Split(foldedLine.ReplaceAllString(paragraphs[len(paragraphs)-1], " "), "\n")
	found, trailers := false, 0
	for _, line := range lines {
		parts := trailerLine.FindStringSubmatch(line)
		if parts != nil || writtenByGit(line) {
			trailers++
		}
		found = found || parts != nil && strings.EqualFold(parts[1], key) && strings.TrimSpace(parts[2]) == value
	}
	return found && (trailers == len(lines) || slices.ContainsFunc(lines, writtenByGit) && trailers*4 >= len(lines))
}

func writtenByGit(line string) bool {
	return strings.HasPrefix(line, "Signed-off-by: ") || strings.HasPrefix(line, "(cherry picked from commit ")
}
