package report

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/manifest"
)

// speltOut has the targets of which entries say all that they allow, so that a line for the
// target alone would claim too much, or too little.
func speltOut(entries []string) (targets map[string]bool) {
	for _, entry := range entries {
		target, right := egress.SplitEntry(entry)
		if right == "" || strings.HasPrefix(right, egress.Spend+"up") {
			continue
		}
		if targets == nil {
			targets = map[string]bool{}
		}
		targets[target] = true
	}
	return targets
}

var digits = regexp.MustCompile(`\d+`)

// deed words a right so that "may" can stand before it.
func deed(right string) string {
	kind, rest, _ := strings.Cut(right, " ")
	switch {
	case right == egress.AnyBytes:
		return "send any bytes over TCP"
	case right == egress.Unrecorded:
		return "call models with no trajectory kept"
	case right == egress.OtherRequests:
		return "send requests beyond its rules"
	case strings.HasPrefix(right, egress.Spend):
		return digits.ReplaceAllStringFunc(right, func(text string) string {
			number, _ := strconv.ParseInt(text, 10, 64)
			return humanize.Comma(number)
		})
	case kind == string(egress.Fetch):
		return right
	case kind == string(egress.Push):
		return "push to " + rest
	case kind == string(egress.Tool):
		return "call the tool " + strings.Replace(rest, " ", " at ", 1)
	case kind == egress.WebSocket:
		return "open a WebSocket at " + rest
	case kind == "*":
		return "send any method to " + rest
	}
	return "send " + right
}

// Rights words all that a rule allows beyond or short of plain reach.
func Rights(rule egress.Rule) (lines []string) {
	for _, right := range rule.Rights() {
		lines = append(lines, "may "+deed(right))
	}
	return lines
}

// phrase gives "may now push to acme/app main", or "" for an edit that is about no right.
func (e reachEdit) phrase() string {
	switch {
	case e.right == "":
		return ""
	case e.granted:
		return "may now " + deed(e.right)
	}
	return "may no longer " + deed(e.right)
}

// label is the target, and the phrase if there is one.
func (e reachEdit) label() string { return strings.TrimSpace(e.target + " " + e.phrase()) }

func rightAlert(right string, granted bool) string {
	switch {
	case !granted:
	case right == egress.AnyRequest:
		return "no request rules"
	case right == egress.AnyBytes:
		return "plain TCP, unread"
	case strings.HasPrefix(right, egress.Spend+"any"):
		return "no budget"
	}
	return ""
}

// keptIn lists what the Gateway's rules still allow of a lost right. The gateway may be nil.
func (l reachLine) keptIn(gateway *manifest.Gateway) (kept []egress.Permit) {
	if l.granted || l.right == "" || gateway == nil {
		return nil
	}
	endpoint := egress.EndpointOf(l.target)
	lost, err := egress.ParsePermit(l.right)
	for _, rule := range gateway.Egress.Reaching(endpoint.Host, endpoint.Port) {
		switch {
		case rule.Requests == nil:
		case l.right == egress.OtherRequests:
			kept = rule.Requests.Permits
		case err == nil:
			kept = rule.Requests.Sharing(lost)
		}
	}
	return kept
}

func (l reachLine) keptText() string {
	const maxShown = 10
	return "but may still " + firstOf(l.kept, maxShown, "; ", func(permit egress.Permit) string { return Plain(deed(permit.String())) })
}
