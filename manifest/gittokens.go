package manifest

import (
	"maps"
	"slices"
	"strings"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/launch"
)

// gitToken is the secret that the gateway sends to a Git host.
type gitToken struct {
	target
	secret launch.SecretRef
}

// gitTokens gives the tokens by host and port.
func (v value) gitTokens() map[string]gitToken {
	tokens := map[string]gitToken{}
	v.each(func(key, item value) {
		var secret launch.SecretRef
		secret.Name, secret.Key = item.required().secretFields()
		host := key.word()
		rule, err := ruleForURL("https://" + host)
		if key.isSet() && (err != nil || strings.ContainsAny(host, "/@?#")) {
			key.fail("must be a host's name, with its port if that is not 443", "write it as github.com")
		}
		tokens[rule.Target()] = gitToken{targetOf(rule), secret}
	})
	return tokens
}

func (t gitToken) rule(atespace string) egress.Rule {
	header := egress.Header{Name: "authorization", Prefix: "Basic ", CredentialURI: secretURI(atespace, t.secret.Name, t.secret.Key)}
	return egress.Rule{Host: t.host, Port: t.port, Protocol: egress.HTTPS, Headers: []egress.Header{header}}
}

func secretURI(atespace, name, key string) string {
	return egress.KubernetesSecrets + atespace + "/" + name + "/" + key
}

func (c *choices) tokenRules() (rules []egress.Rule) {
	for _, host := range slices.Sorted(maps.Keys(c.gitTokens)) {
		rules = append(rules, c.gitTokens[host].value.rule(c.Atespace))
	}
	return rules
}

// checkTokens reports each token that the task's policy does not carry.
func (c *choices) checkTokens() {
	for _, host := range slices.Sorted(maps.Keys(c.gitTokens)) {
		token := c.gitTokens[host]
		wanted := token.value.rule(c.Atespace)
		switch rule, reached := c.Egress.Match(wanted.Host, wanted.Port, true); {
		case token.isDefault:
		case !reached:
			c.cannotWork("git.tokens", token.origin, "does not reach "+host+" over TLS", "add the host to its Gateway, or an https:// repository there to its Workspace; if the host was taken away, drop the token too")
		case !slices.EqualFunc(rule.Headers, wanted.Headers, egress.Header.Equal):
			c.cannotWork("git.tokens", token.origin, "has another credential for "+host, "keep one")
		}
	}
}
