package page

import (
	"strings"
	"testing"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/testbed"
)

func TestAQuestionFindsTheRulesThatCarryIt(t *testing.T) {
	policy := egress.NewPolicy([]egress.Rule{
		{Host: "github.com", Port: 443, Protocol: egress.HTTPS}, {Host: "github.com", Port: 22, Protocol: egress.TCP},
		{Host: "a.example.com", Port: 80, Protocol: egress.HTTP}, {Host: "*.example.com", Port: egress.AnyPort, Protocol: egress.Passthrough},
	})
	for asked, want := range map[string]string{
		"github.com":                "github.com:22 github.com:443",
		"ssh://git@github.com/x":    "github.com:22",
		"git@github.com:acme/app":   "github.com:22",
		"git@github.com:22":         "github.com:22",
		"https://github.com/x":      "github.com:443",
		"ssh://b.example.com":       "",
		"https://b.example.com:22":  "*.example.com:*",
		"http://a.example.com":      "a.example.com:80",
		"http://*.example.com":      "a.example.com:80",
		"*.example.com":             "*.example.com:* a.example.com:80",
		"*.com:22":                  "github.com:22",
		"*:443":                     "*.example.com:* github.com:443",
		"postgres://db.example.com": "*.example.com:*",
	} {
		q, err := parseQuestion(asked)
		testbed.Check(t, err)
		if got := strings.Join(q.allowing(policy).Targets(), " "); got != want {
			t.Errorf("%s is allowed by %q, want %q", asked, got, want)
		}
	}
}
