package page

import (
	"errors"
	"net/url"
	"strconv"
	"strings"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/reconciler/web/view"
)

const (
	namesPerGroup = 5
	rulesPerGroup = 40
)

// groupRow is a group, cut to what fits in a row.
type groupRow struct {
	*view.Group
	Names                []*view.Task
	Rules                []egress.Rule
	MoreNames, MoreRules int
}

func rowsOf(groups []*view.Group) []groupRow {
	rows := make([]groupRow, len(groups))
	for i, group := range groups {
		names, rules := firstOf(group.Tasks, namesPerGroup), firstOf(group.Policy, rulesPerGroup)
		rows[i] = groupRow{group, names, rules, len(group.Tasks) - len(names), len(group.Policy) - len(rules)}
	}
	return rows
}

func (s *screen) reach() {
	body := struct {
		Asked   string
		Problem error
		Tasks   int
		Picture picture
		Page    paged[groupRow]
	}{Asked: strings.TrimSpace(s.Query.Get("host"))}
	groups := s.Snapshot.Groups
	if body.Asked != "" {
		host, port, err := parseHost(body.Asked)
		if groups, body.Problem = nil, err; err == nil {
			groups, body.Asked = s.Snapshot.Reaching(host, port), strings.TrimSuffix(egress.Rule{Host: host, Port: port}.Target(), ":*")
		}
	}
	for _, group := range groups {
		body.Tasks += len(group.Tasks)
	}
	body.Picture, body.Page = draw(groups, 10, 24), pageOf(rowsOf(groups), s.Query)
	s.Title, s.Body = "Reach", body
}

// parseHost takes HOST, HOST:PORT or a URL. With no port it returns egress.AnyPort.
func parseHost(asked string) (host string, port int, err error) {
	asked = strings.TrimSuffix(asked, ":*")
	if !strings.Contains(asked, "://") {
		asked = "//" + asked
	}
	parsed, err := url.Parse(asked)
	if err != nil {
		return "", 0, errors.New("write HOST, HOST:PORT or a URL")
	}
	port = map[string]int{"http": 80, "https": 443}[parsed.Scheme]
	if digits := parsed.Port(); digits != "" {
		if port, err = strconv.Atoi(digits); err != nil || port < 1 || port > 65535 {
			return "", 0, errors.New("a port is from 1 to 65535")
		}
	}
	host = strings.TrimSuffix(strings.ToLower(parsed.Hostname()), ".")
	if err := egress.CheckHost(host); err != nil && !errors.Is(err, egress.ErrAddress) {
		return "", 0, err
	}
	return host, port, nil
}
