package page

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/axsync/axsync/internal/reconciler/review"
)

type planLine struct{ Text, Class string }

func (s *screen) pull() {
	if s.config.Pulls == nil {
		s.refuse(http.StatusNotFound, "No pull request is reviewed", "That needs --github-repo.")
		return
	}
	pulls := s.config.Pulls()
	i := slices.IndexFunc(pulls, func(pull review.Open) bool { return strconv.Itoa(pull.Number) == s.Query.Get("number") })
	switch {
	case s.Standby:
		s.refuse(http.StatusServiceUnavailable, "This replica stands by", "Only the leader knows of pull requests.")
	case pulls == nil:
		s.refuse(http.StatusServiceUnavailable, "The pull requests are not listed yet", "If that lasts, see axsync's log.")
	case i < 0:
		s.refuse(http.StatusNotFound, "No such open pull request", "")
	default:
		s.Title, s.Body = "#"+strconv.Itoa(pulls[i].Number), struct {
			review.Open
			Lines []planLine
		}{pulls[i], planLines(pulls[i].Plan)}
	}
}

func planLines(plan string) (lines []planLine) {
	for line := range strings.Lines(plan) {
		sign, _, _ := strings.Cut(strings.TrimLeft(line, " "), " ")
		class := map[string]string{"+": "added", "-": "removed", "~": "changed", "!": "changed"}[sign]
		if class == "" && !strings.HasPrefix(line, " ") {
			class = "heading"
		}
		lines = append(lines, planLine{line, class})
	}
	return lines
}
