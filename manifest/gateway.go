package manifest

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/net/http/httpguts"

	"github.com/axsync/axsync/egress"
)

// Substrate's limits on one rule.
const (
	maxPorts          = 16
	maxHeaders        = 16
	maxAudiences      = 16
	maxAudienceLength = 512
	minJWTSeconds     = 300
	maxJWTSeconds     = 3600
	maxRules          = egress.MaxGroups * egress.MaxHostsPerGroup
)

var tooManyRules = fmt.Sprintf("needs more than the %d rules that Substrate allows, each of up to %d hosts with one port, protocol and set of headers",
	egress.MaxGroups, egress.MaxHostsPerGroup)

// gatewayReader fills one Gateway from an allowlist or from a list of rules.
type gatewayReader struct {
	*Gateway
	rules []egress.Rule
	first map[target]egress.Rule
}

func (v value) gateway(object Object) *Gateway {
	f := v.fields("listeners", "egress")
	g := &gatewayReader{
		Gateway: &Gateway{Object: object, Listeners: f.get("listeners").listeners(), origins: map[target][]Origin{}, guessed: set[target]{}},
		first:   map[target]egress.Rule{},
	}
	block := f.get("egress")
	if block.is(yaml.SequenceNode) {
		for _, item := range block.list() {
			g.readRule(item)
		}
	} else {
		g.readAllowlist(block.fields("allowlist").get("allowlist").fields("hosts").get("hosts"))
	}
	g.Egress = egress.NewPolicy(g.rules)
	if !fitsSubstrate(g.Egress) {
		block.fail(tooManyRules, "")
	}
	g.seal()
	return g.Gateway
}

func (g *Gateway) seal() { g.Digest = digestOf(g.Egress.Digest(), string(mustMarshal(g.Listeners))) }

// guessedRule is the rule for a host that is listed with no protocol.
func guessedRule(at target) egress.Rule {
	rule := egress.Rule{Host: at.host, Port: at.port, Protocol: egress.Passthrough}
	if rule.Port == httpPort {
		rule.Protocol = egress.HTTP
	}
	return rule
}

func fitsSubstrate(policy egress.Policy) bool {
	if len(policy) <= egress.MaxGroups {
		return true
	}
	// Packing slows down with the number of groups, so a hopeless policy is refused first.
	treatments := map[string]bool{}
	for _, rule := range policy {
		rule.Host, rule.Requests, rule.Meter = "", nil, egress.Meter{}
		treatments[egress.Policy{rule}.Digest()] = true
	}
	return len(treatments) <= egress.MaxGroups && len(policy.Groups()) <= egress.MaxGroups
}

func (v value) listeners() []Listener {
	var listeners []Listener
	for _, item := range v.list() {
		f := item.fields("name", "port", "protocol")
		listeners = append(listeners, Listener{f.get("name").word(), f.get("port").required().integer(1, maxPort), f.get("protocol").word()})
	}
	slices.SortFunc(listeners, func(a, b Listener) int {
		return cmp.Or(cmp.Compare(a.Port, b.Port), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Protocol, b.Protocol))
	})
	return listeners
}

func (g *gatewayReader) readAllowlist(hosts value) {
	for _, item := range hosts.list() {
		if item.is(yaml.ScalarNode) {
			item.wants(yaml.MappingNode, "write {host: example.com, port: 443}")
			continue
		}
		f := item.fields("host", "port")
		g.allow(f.get("host").required(), guessedRule(target{port: cmp.Or(f.get("port").integer(0, maxPort), httpsPort)}))
	}
	for at := range g.first {
		g.guessed.add(at)
	}
}

func (g *gatewayReader) readRule(v value) {
	f := v.fields("http", "https", "tlsPassthrough")
	kinds := slices.DeleteFunc(slices.Clone(f.known), func(kind string) bool { return !f.get(kind).isSet() })
	if len(kinds) != 1 {
		v.fail("needs exactly one of http, https and tlsPassthrough", "")
		return
	}
	body := f.get(kinds[0]).fields("hostnames", "ports", "effects")
	rule := egress.Rule{Protocol: egress.HTTPS, Port: httpsPort, Headers: body.get("effects").headers()}
	switch kinds[0] {
	case "http":
		rule.Protocol, rule.Port = egress.HTTP, httpPort
	case "tlsPassthrough":
		rule.Protocol = egress.Passthrough
		body.get("ports").required()
	}
	if rule.Headers != nil && rule.Protocol != egress.HTTPS {
		body.get("effects").fail("works only in an https rule: http would send the credential in the clear, and passthrough is never read", "")
	}
	hosts := body.get("hostnames").list()
	if len(hosts) == 0 {
		body.get("hostnames").fail("needs at least one host", "")
	}
	for _, rule.Port = range body.get("ports").ports(rule.Port) {
		for _, host := range hosts {
			g.allow(host.required(), rule)
		}
	}
}

// allow adds the rule for the host that v names.
func (g *gatewayReader) allow(v value, rule egress.Rule) {
	if !v.isSet() || len(g.rules) > maxRules {
		return
	}
	rule.Host = strings.ToLower(v.word())
	if err := checkHost(rule.Host); err != nil {
		v.fail("cannot be enforced: "+err.Error(), "")
		return
	}
	if rule.Headers != nil && strings.HasPrefix(rule.Host, "*") {
		v.fail("is a wildcard in a rule that sends a credential", "name each host that may have it")
	}
	at := targetOf(rule)
	g.origins[at] = append(g.origins[at], Origin{Place: Place{g.Key, v.position()}})
	if first, repeated := g.first[at]; !repeated {
		g.first[at] = rule
		g.rules = append(g.rules, rule)
	} else if !(egress.Policy{first}).Equal(egress.Policy{rule}) {
		v.fail(fmt.Sprintf("clashes with the rule for %s on line %d", rule.Target(), g.origins[at][0].Line),
			"Substrate allows one rule for a host and port")
	}
}

func (v value) ports(fallback int) []int {
	if !v.isSet() {
		return []int{fallback}
	}
	f := v.fields("numbers", "all")
	chosen := f.either("numbers", "all")
	if chosen.name == "all" {
		chosen.fields()
		return []int{egress.AnyPort}
	}
	var ports []int
	for _, item := range chosen.list() {
		ports = append(ports, item.required().integer(1, maxPort))
	}
	if len(ports) == 0 || len(ports) > maxPorts {
		v.fail(fmt.Sprintf("needs 1 to %d numbers, or all: {}", maxPorts), "")
		return []int{fallback}
	}
	return ports
}

func (v value) headers() []egress.Header {
	list := v.fields("replaceHeaders").get("replaceHeaders")
	var headers []egress.Header
	names := map[string]bool{}
	for _, item := range list.list() {
		f := item.fields("header", "prefix", "credentialUri", "actorJwt")
		header := egress.Header{Name: strings.ToLower(f.get("header").required().word()), Prefix: f.get("prefix").word()}
		if f.get("header").isSet() && !httpguts.ValidHeaderFieldName(header.Name) {
			f.get("header").fail("is not an HTTP header name", "")
		}
		f.get("header").unique(header.Name, names)
		if !httpguts.ValidHeaderFieldValue(header.Prefix) {
			f.get("prefix").fail("holds a control character", "")
		}
		if source := f.either("credentialUri", "actorJwt"); source.name == "actorJwt" {
			header.JWT = source.jwt()
		} else if header.CredentialURI = source.word(); !isCredentialURI(header.CredentialURI) {
			source.fail("must name a credential", "write "+egress.KubernetesSecrets+"NAMESPACE/SECRET/KEY")
		}
		headers = append(headers, header)
	}
	if len(headers) > maxHeaders {
		list.fail(fmt.Sprintf("has more than %d headers", maxHeaders), "")
		return nil
	}
	slices.SortFunc(headers, func(a, b egress.Header) int { return cmp.Compare(a.Name, b.Name) })
	return headers
}

var credentialURI = regexp.MustCompile(`^ate-secret://([^/*]+)(/[-\w.~!$&'()*+,;=:@]+){2,}$`)

func isCredentialURI(uri string) bool {
	match := credentialURI.FindStringSubmatch(uri)
	return match != nil && egress.CheckHost(match[1]) == nil
}

func (v value) jwt() *egress.JWT {
	f := v.fields("audiences", "expirationSeconds")
	jwt := &egress.JWT{Seconds: int64(f.get("expirationSeconds").required().integer(minJWTSeconds, maxJWTSeconds))}
	for _, item := range f.get("audiences").list() {
		audience := item.word()
		if audience == "" || len(audience) > maxAudienceLength {
			item.fail(fmt.Sprintf("must have 1 to %d characters", maxAudienceLength), "")
		}
		jwt.Audiences = append(jwt.Audiences, audience)
	}
	if jwt.Audiences = distinct(jwt.Audiences); len(jwt.Audiences) == 0 || len(jwt.Audiences) > maxAudiences {
		f.get("audiences").fail(fmt.Sprintf("needs 1 to %d audiences", maxAudiences), "")
	}
	return jwt
}
