package apirules

import (
	"cmp"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/substrate/ateapi"
)

func checkPolicyName(field, name string) *fault {
	return must(field, name == ateapi.PolicyName, `must be "`+ateapi.PolicyName+`"`)
}

func checkPolicyOf(actor *ateapi.ObjectRef, policy *ateapi.EgressPolicy) *fault {
	return cmp.Or(
		required("actor", actor, checkRef),
		required("egress_policy", policy, checkPolicy),
		must("egress_policy.metadata.atespace", policy.GetMetadata().GetAtespace() == actor.GetAtespace(), "must be the actor's"))
}

func checkPolicy(policy *ateapi.EgressPolicy) *fault {
	taken := targets{}
	return cmp.Or(
		required("metadata", policy.Metadata, checkMetadata),
		checkPolicyName("metadata.name", policy.Metadata.GetName()),
		list("rules", policy.Rules, 0, egress.MaxGroups, taken.checkRule))
}

type target struct {
	host string
	port int32
}

// targets are those of the rules seen so far. No two rules may share one, whatever their protocols.
type targets map[target]bool

func (t targets) checkRule(rule *ateapi.EgressRule) *fault {
	return cmp.Or(
		exactlyOne("http, https and tls_passthrough", rule.Http != nil, rule.Https != nil, rule.TlsPassthrough != nil),
		optional("http", rule.Http, func(r *ateapi.HttpRule) *fault {
			r.Ports = portsOr(r.Ports, ateapi.DefaultHTTPPort)
			return cmp.Or(t.claim(r.Hostnames, r.Ports), optional("effects", r.Effects, checkEffects))
		}),
		optional("https", rule.Https, func(r *ateapi.HttpsRule) *fault {
			r.Ports = portsOr(r.Ports, ateapi.DefaultHTTPSPort)
			return cmp.Or(t.claim(r.Hostnames, r.Ports), optional("effects", r.Effects, checkEffects))
		}),
		optional("tls_passthrough", rule.TlsPassthrough, func(r *ateapi.TlsPassthroughRule) *fault {
			return t.claim(r.Hostnames, r.Ports)
		}))
}

func portsOr(ports *ateapi.Ports, unset int32) *ateapi.Ports {
	if ports == nil {
		return &ateapi.Ports{Numbers: []int32{unset}}
	}
	return ports
}

func (t targets) claim(hosts []string, ports *ateapi.Ports) *fault {
	if f := required("ports", ports, checkPorts); f != nil {
		return f
	}
	numbers := ports.Numbers
	if ports.All != nil {
		numbers = []int32{egress.AnyPort}
	}
	return list("hostnames", hosts, 1, egress.MaxHostsPerGroup, func(host string) *fault {
		if err := egress.CheckHost(host); err != nil {
			return &fault{problem: err.Error()}
		}
		for _, port := range numbers {
			if t[target{host, port}] {
				return &fault{problem: "repeats an earlier host on the same port"}
			}
			t[target{host, port}] = true
		}
		return nil
	})
}

func checkPorts(ports *ateapi.Ports) *fault {
	return cmp.Or(
		exactlyOne("all and numbers", ports.All != nil, len(ports.Numbers) > 0),
		set("numbers", ports.Numbers, 0, 16, itself, func(port int32) *fault { return between("", port, 1, 65535) }))
}

func checkEffects(effects *ateapi.HttpRuleEffects) *fault {
	name := func(h *ateapi.CredentialHeader) string { return strings.ToLower(h.Header) }
	return set("replace_headers", effects.ReplaceHeaders, 1, 16, name, checkHeader)
}

func checkHeader(header *ateapi.CredentialHeader) *fault {
	return cmp.Or(
		must("header", httpguts.ValidHeaderFieldName(header.Header), "must be an HTTP header name"),
		must("prefix", httpguts.ValidHeaderFieldValue(header.Prefix), "must have no control character but tab"),
		exactlyOne("credential_uri and actor_jwt", header.CredentialUri != "", header.ActorJwt != nil),
		must("credential_uri", header.CredentialUri == "" || isCredentialURI(header.CredentialUri),
			"must be ate-secret://, a provider's DNS name, and two or more plain path segments"),
		optional("actor_jwt", header.ActorJwt, checkJWT))
}

func isCredentialURI(uri string) bool {
	rest, hasScheme := strings.CutPrefix(uri, "ate-secret://")
	provider, path, _ := strings.Cut(rest, "/")
	return hasScheme && isSubdomain(provider) && strings.Contains(path, "/") && !strings.Contains("/"+path+"/", "//") &&
		!strings.ContainsFunc(path, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune("%?#", r) })
}

func checkJWT(jwt *ateapi.ActorJwtSource) *fault {
	return cmp.Or(
		set("audiences", jwt.Audiences, 1, 16, itself, func(audience string) *fault { return length("", audience, 1, 512) }),
		between("expiration_seconds", jwt.ExpirationSeconds, 300, 3600))
}
