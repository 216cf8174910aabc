package page

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/axsync/axsync/egress"
)

// speech is what a client says first, which decides the rules that can carry it.
type speech int

const (
	anySpeech speech = iota
	cleartextHTTP
	tlsHello
	otherBytes
)

var schemes = map[string]struct {
	port   int
	speech speech
}{
	"http": {80, cleartextHTTP}, "ws": {80, cleartextHTTP}, "https": {443, tlsHello}, "wss": {443, tlsHello},
	"ssh": {22, otherBytes}, "git+ssh": {22, otherBytes}, "sftp": {22, otherBytes}, "git": {9418, otherBytes},
	"postgres": {5432, anySpeech}, "postgresql": {5432, anySpeech}, "mysql": {3306, otherBytes}, "redis": {6379, otherBytes},
}

// question is a search for who can reach a host, or any host under a pattern.
type question struct {
	egress.Endpoint
	speech speech
}

// scpLike is Git's short form of an SSH address.
var scpLike = regexp.MustCompile(`^([^/:@]+@[^/:]+):([^/]*[^/0-9].*|[0-9]*/.*)$`)

// parseQuestion takes HOST, HOST:PORT or a URL. With no port it asks about egress.AnyPort.
func parseQuestion(asked string) (question, error) {
	asked = scpLike.ReplaceAllString(strings.TrimSuffix(asked, ":*"), "ssh://$1/$2")
	if !strings.Contains(asked, "://") {
		asked = "//" + asked
	}
	parsed, err := url.Parse(asked)
	if err != nil {
		return question{}, errors.New("write HOST, HOST:PORT or a URL")
	}
	scheme, isKnown := schemes[parsed.Scheme]
	q := question{egress.Endpoint{Host: strings.TrimSuffix(strings.ToLower(parsed.Hostname()), "."), Port: scheme.port}, scheme.speech}
	if digits := parsed.Port(); digits != "" {
		q.Port, err = strconv.Atoi(digits)
		if err != nil || q.Port < 1 || q.Port > 65535 {
			return q, errors.New("a port is from 1 to 65535")
		}
	} else if parsed.Scheme != "" && !isKnown {
		return q, fmt.Errorf("the port of %s:// is not known; write HOST:PORT", parsed.Scheme)
	}
	if err := egress.CheckHost(q.Host); err != nil && !errors.Is(err, egress.ErrAddress) {
		return q, err
	}
	return q, nil
}

func (q question) String() string { return strings.TrimSuffix(q.Target(), ":*") }

// allowing returns the rules by which the gateway would let some such connection through.
func (q question) allowing(policy egress.Policy) egress.Policy {
	cells := map[egress.Endpoint]bool{q.Endpoint: true}
	for _, rule := range policy {
		cell := q.Endpoint
		if slices.Contains(egress.PatternsCovering(rule.Host), q.Host) {
			cell.Host = rule.Host
		}
		if q.Port == egress.AnyPort {
			cell.Port = rule.Port
		}
		cells[cell] = true
	}
	winners := map[[2]string]bool{}
	for cell := range cells {
		for _, rule := range policy.Reaching(cell.Host, cell.Port) {
			winners[[2]string{rule.Target(), string(rule.Protocol)}] = q.isCarriedBy(rule.Protocol)
		}
	}
	return slices.DeleteFunc(slices.Clone(policy), func(rule egress.Rule) bool { return !winners[[2]string{rule.Target(), string(rule.Protocol)}] })
}

func (q question) isCarriedBy(protocol egress.Protocol) bool {
	if q.speech == anySpeech || protocol == egress.TCP {
		return true
	}
	return q.speech != otherBytes && protocol.IsTLS() == (q.speech == tlsHello)
}

// deeper returns a rule's host that lies more than one label below the pattern, or "". A
// wildcard does not cover it, though one who asks may think so.
func (q question) deeper(policy egress.Policy) string {
	suffix, isPattern := strings.CutPrefix(q.Host, "*.")
	for _, rule := range policy {
		if isPattern && strings.HasSuffix(rule.Host, "."+suffix) && !slices.Contains(egress.PatternsCovering(rule.Host), q.Host) {
			return rule.Host
		}
	}
	return ""
}
