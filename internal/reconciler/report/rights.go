package report

import (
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
		if right == "" || targets[target] || egress.ParseRight(right).Kind == egress.SpendUpTo {
			continue
		}
		if targets == nil {
			targets = map[string]bool{}
		}
		targets[target] = true
	}
	return targets
}

// deed words a right so that "may" can stand before it.
func deed(right egress.Right) string {
	switch right.Kind {
	case egress.ByPermit:
		return permitted(right.Permit)
	case egress.AnyBytes:
		return "send any bytes over TCP"
	case egress.Unrecorded:
		return "call models with no trajectory kept"
	case egress.AnyRequest:
		return "send any request"
	case egress.OtherRequests:
		return "send requests beyond its rules"
	default:
		return right.Text(humanize.Comma)
	}
}

// permitted is the deed of a request rule.
func permitted(permit egress.Permit) string {
	kind, subject, place := permit.Kind(), permit.Subject(), permit.Place()
	switch {
	case kind == egress.Fetch:
		return "fetch " + subject
	case kind == egress.Push:
		return strings.TrimSpace("push to " + subject + " " + place)
	case kind == egress.Tool && place == "":
		return "call the tool " + subject
	case kind == egress.Tool:
		return "call the tool " + subject + " at " + place
	case subject == egress.WebSocket:
		return "open a WebSocket at " + place
	case subject == "*":
		return "send any method to " + place
	}
	return "send " + permit.String()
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
		return "may now " + deed(e.read().Right)
	}
	return "may no longer " + deed(e.read().Right)
}

// label is the target, and the phrase if there is one.
func (e reachEdit) label() string { return strings.TrimSpace(e.target + " " + e.phrase()) }

func rightAlert(right egress.Right, granted bool) string {
	switch {
	case !granted:
	case right.Kind == egress.AnyRequest:
		return "no request rules"
	case right.Kind == egress.AnyBytes:
		return "plain TCP, unread"
	case right.Kind == egress.SpendAny:
		return "no budget"
	}
	return ""
}

// keptIn lists what the Gateway's rules still allow of a lost right. The gateway may be nil.
func (l reachLine) keptIn(gateway *manifest.Gateway) (kept []egress.Permit) {
	if l.granted || l.right == "" || gateway == nil {
		return nil
	}
	lost := l.read()
	for _, rule := range gateway.Egress.Reaching(lost.Endpoint.Host, lost.Endpoint.Port) {
		switch {
		case rule.Requests == nil:
		case lost.Right.Kind == egress.OtherRequests:
			kept = rule.Requests.Permits
		case lost.Right.Kind == egress.ByPermit:
			kept = rule.Requests.Sharing(lost.Right.Permit)
		}
	}
	return kept
}

func (l reachLine) keptText() string {
	const maxShown = 10
	return "but may still " + firstOf(l.kept, maxShown, "; ", func(permit egress.Permit) string { return Plain(permitted(permit)) })
}
