package manifest

import (
	"errors"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/axsync/axsync/egress"
)

const (
	httpPort  = 80
	httpsPort = 443
	maxPort   = 65535
)

var errPort = errors.New("its port is not from 1 to 65535")

// sourcedRule is a rule with the line that asks for it.
type sourcedRule struct {
	egress.Rule
	at Position
}

// target is what Substrate allows one rule for.
type target struct {
	host string
	port int
}

func targetOf(rule egress.Rule) target { return target{rule.Host, rule.Port} }

// remoteEndpoint gives the rule that a URL needs, or reports why Substrate cannot carry it.
func (v value) remoteEndpoint(address string) (sourcedRule, bool) {
	rule, err := ruleForURL(address)
	if err != nil {
		v.fail("cannot be reached from a task: "+err.Error(), "write an https:// URL with a host name")
	}
	return sourcedRule{rule, v.position()}, err == nil
}

// ruleForURL's errors never repeat the URL, which may hold a password.
func ruleForURL(address string) (egress.Rule, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" {
		return egress.Rule{}, errors.New("it is not a valid http or https URL, and Substrate carries nothing else, SSH included")
	}
	rule := egress.Rule{Host: strings.ToLower(parsed.Hostname()), Port: httpsPort, Protocol: egress.Passthrough}
	if parsed.Scheme == "http" {
		rule.Port, rule.Protocol = httpPort, egress.HTTP
	}
	if parsed.Port() != "" {
		if rule.Port, err = strconv.Atoi(parsed.Port()); err != nil || rule.Port < 1 || rule.Port > maxPort {
			return egress.Rule{}, errPort
		}
	}
	if strings.Contains(rule.Host, "*") {
		return egress.Rule{}, errors.New("its host is a pattern")
	}
	return rule, checkHost(rule.Host)
}

func checkHost(pattern string) error {
	if egress.IsLocalhost(pattern) {
		return errors.New("localhost is the sandbox itself, and Substrate's gateway refuses it")
	}
	return egress.CheckHost(pattern)
}

// isLoopbackURL reports whether an address is served inside the sandbox, and so needs no rule.
func isLoopbackURL(address string) bool {
	parsed, err := url.Parse(address)
	if err != nil {
		return false
	}
	ip, err := netip.ParseAddr(parsed.Hostname())
	return err == nil && ip.IsLoopback() || egress.IsLocalhost(strings.ToLower(parsed.Hostname()))
}
