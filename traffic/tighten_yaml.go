package traffic

import (
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/manifest"
)

// These types are the manifests' own shapes, with fields in the order in which people write them.
type (
	document[Spec any] struct {
		APIVersion string        `yaml:"apiVersion"`
		Kind       manifest.Kind `yaml:"kind"`
		Metadata   metadata      `yaml:"metadata,flow"`
		Spec       Spec          `yaml:"spec"`
	}
	metadata struct {
		Name     string            `yaml:"name"`
		Atespace string            `yaml:"atespace,omitempty"`
		Labels   map[string]string `yaml:"labels,omitempty"`
	}

	gatewaySpec[Egress any] struct {
		Listeners []listener `yaml:"listeners,omitempty"`
		Egress    Egress     `yaml:"egress"`
	}
	listener struct {
		Name     string `yaml:"name,omitempty"`
		Port     int    `yaml:"port"`
		Protocol string `yaml:"protocol,omitempty"`
	}
	allowlist struct {
		Allowlist struct {
			Hosts []listedHost `yaml:"hosts"`
		} `yaml:"allowlist"`
	}
	listedHost struct {
		Host string `yaml:"host"`
		Port int    `yaml:"port"`
	}
	// listedRule has one key, the protocol.
	listedRule map[string]ruleBody
	ruleBody   struct {
		Hostnames []string `yaml:"hostnames"`
		Ports     struct {
			Numbers []int     `yaml:"numbers,omitempty"`
			All     *struct{} `yaml:"all,omitempty"`
		} `yaml:"ports,flow"`
		Effects struct {
			ReplaceHeaders []header `yaml:"replaceHeaders,omitempty"`
		} `yaml:"effects,omitempty"`
	}
	header struct {
		Header        string    `yaml:"header"`
		Prefix        string    `yaml:"prefix,omitempty"`
		CredentialURI string    `yaml:"credentialUri,omitempty"`
		ActorJWT      *actorJWT `yaml:"actorJwt,omitempty,flow"`
	}
	actorJWT struct {
		Audiences []string `yaml:"audiences"`
		Seconds   int64    `yaml:"expirationSeconds"`
	}

	settingsSpec struct {
		Gateways []gatewayEntry `yaml:"gateways"`
	}
	gatewayEntry struct {
		Match    metadata       `yaml:"match,flow"`
		Add      []string       `yaml:"add,omitempty"`
		TCP      []string       `yaml:"tcp,omitempty"`
		Requests []hostRequests `yaml:"requests,omitempty"`
	}
	hostRequests struct {
		Host  string       `yaml:"host"`
		Allow []string     `yaml:"allow,omitempty"`
		Git   []repository `yaml:"git,omitempty"`
		Tools []string     `yaml:"tools,omitempty"`
		Paths []string     `yaml:"paths,omitempty,flow"`
	}
	repository struct {
		Repo string   `yaml:"repo"`
		Push []string `yaml:"push,omitempty,flow"`
	}
)

// manifests writes the Gateway, and a Settings document for what a Gateway cannot say.
func (d draft) manifests(gateway *manifest.Gateway) (string, error) {
	entry := gatewayEntry{Match: metadata{Name: gateway.Name}}
	var guessed, explicit egress.Policy
	for _, rule := range d.policy {
		switch {
		case rule.Protocol == egress.TCP:
			entry.TCP = append(entry.TCP, rule.Target())
		case d.guessed[rule.Target()]:
			guessed = append(guessed, rule)
		default:
			explicit = append(explicit, rule)
		}
		if rule.Requests != nil && (entry.Requests == nil || entry.Requests[len(entry.Requests)-1].Host != rule.Host) {
			entry.Requests = append(entry.Requests, requestItems(rule.Host, rule.Requests)...)
		}
	}
	var list allowlist
	for _, rule := range guessed {
		// A Gateway has one form, and an allowlist cannot say every port.
		if explicit != nil || rule.Port == egress.AnyPort {
			entry.Add = append(entry.Add, rule.Target())
		} else {
			list.Allowlist.Hosts = append(list.Allowlist.Hosts, listedHost{rule.Host, rule.Port})
		}
	}

	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	var err error
	if explicit == nil {
		err = encoder.Encode(gatewayDocument(gateway, list))
	} else {
		err = encoder.Encode(gatewayDocument(gateway, listedRules(explicit)))
	}
	if entry.Add != nil || entry.TCP != nil || entry.Requests != nil {
		name := gateway.Name + "-egress"
		if !egress.IsLabel(name) {
			name = gateway.Name
		}
		settings := document[settingsSpec]{"axsync.io/v1", manifest.KindSettings, metadata{Name: name, Atespace: gateway.Atespace}, settingsSpec{[]gatewayEntry{entry}}}
		err = errors.Join(err, encoder.Encode(settings))
	}
	err = errors.Join(err, encoder.Close())
	return text.String(), err
}

func gatewayDocument[Egress any](gateway *manifest.Gateway, rules Egress) document[gatewaySpec[Egress]] {
	spec := gatewaySpec[Egress]{Egress: rules}
	for _, one := range gateway.Listeners {
		spec.Listeners = append(spec.Listeners, listener(one))
	}
	return document[gatewaySpec[Egress]]{"ax.io/v1alpha1", manifest.KindGateway, metadata{gateway.Name, gateway.Atespace, gateway.Labels}, spec}
}

var ruleKinds = map[egress.Protocol]string{egress.HTTP: "http", egress.HTTPS: "https", egress.Passthrough: "tlsPassthrough"}

func listedRules(policy egress.Policy) (rules []listedRule) {
	for _, group := range policy.Groups() {
		body := ruleBody{Hostnames: group.Hosts}
		if group.Port == egress.AnyPort {
			body.Ports.All = &struct{}{}
		} else {
			body.Ports.Numbers = []int{group.Port}
		}
		for _, h := range group.Headers {
			body.Effects.ReplaceHeaders = append(body.Effects.ReplaceHeaders, header{h.Name, h.Prefix, h.CredentialURI, (*actorJWT)(h.JWT)})
		}
		rules = append(rules, listedRule{ruleKinds[group.Protocol]: body})
	}
	return rules
}

// requestItems has a further item for each path at which tools are called, since an item allows all its tools at all its paths.
func requestItems(host string, rules *egress.Requests) []hostRequests {
	first := hostRequests{Host: host}
	var atPaths []hostRequests
	for _, permit := range rules.Permits {
		subject, place := permit.Subject(), permit.Place()
		switch kind := permit.Kind(); {
		case kind == egress.Plain:
			first.Allow = append(first.Allow, permit.String())
		case kind == egress.Tool && place == "":
			first.Tools = append(first.Tools, subject)
		case kind == egress.Tool:
			item := findOrAdd(&atPaths, hostRequests{Host: host, Paths: []string{place}}, func(h hostRequests) bool { return h.Paths[0] == place })
			item.Tools = append(item.Tools, subject)
		default:
			repo := findOrAdd(&first.Git, repository{Repo: subject}, func(r repository) bool { return r.Repo == subject })
			if kind == egress.Push {
				repo.Push = append(repo.Push, place)
			}
		}
	}
	if first.Allow == nil && first.Git == nil && first.Tools == nil {
		return atPaths
	}
	return append([]hostRequests{first}, atPaths...)
}

func findOrAdd[T any](items *[]T, fresh T, isIt func(T) bool) *T {
	if i := slices.IndexFunc(*items, isIt); i >= 0 {
		return &(*items)[i]
	}
	*items = append(*items, fresh)
	return &(*items)[len(*items)-1]
}
