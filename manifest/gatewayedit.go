package manifest

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/axsync/axsync/egress"
)

// gatewayEdit is what one entry of gateways does to each Gateway that it matches.
type gatewayEdit struct {
	extends []extension
	add     []sourcedRule
	remove  []removal
	tcp     []sourcedRule
	// requests has rules by host, and reached claims for each that some matched Gateway allows the host.
	requests map[string]hostRequests
	reached  map[string]*claim
	// matches claims that the entry matches some Gateway.
	matches *claim
}

// extension names a base. Its atespace is empty where it is the extending Gateway's own.
type extension struct {
	base Key
	at   Position
}

// removal takes a host pattern on one port, or on all for egress.AnyPort.
type removal struct {
	target
	// finds claims that some matched Gateway has it.
	finds *claim
}

func (r removal) covers(port int) bool { return r.port == egress.AnyPort || r.port == port }

func (r removal) String() string {
	if r.port == egress.AnyPort {
		return r.host
	}
	return egress.Rule{Host: r.host, Port: r.port}.Target()
}

func readGatewayEdit(f fields) gatewayEdit {
	edit := gatewayEdit{matches: &claim{warningAt(f.of.position(), "this entry of gateways matches no Gateway",
		"correct its match, or define the Gateway, which needs no spec")}}
	for _, item := range f.get("extends").list() {
		if base, ok := item.required().gatewayName(); ok {
			edit.extends = append(edit.extends, extension{base, item.position()})
		}
	}
	for _, item := range f.get("add").list() {
		if at, ok := item.required().hostAndPort(httpsPort); ok {
			edit.add = append(edit.add, sourcedRule{guessedRule(at), item.position()})
		}
	}
	for _, item := range f.get("remove").list() {
		if at, ok := item.required().hostAndPort(egress.AnyPort); ok {
			r := removal{target: at}
			// A misspelt host would stay within reach unnoticed.
			r.finds = &claim{errorAt(item.position(), "remove takes nothing away: no Gateway that the entry matches lists "+r.String(),
				"correct the host or the match, or drop the line")}
			edit.remove = append(edit.remove, r)
		}
	}
	for _, item := range f.get("tcp").list() {
		if rule, ok := item.required().tcpRule(); ok {
			edit.tcp = append(edit.tcp, sourcedRule{rule, item.position()})
		}
	}
	edit.requests, edit.reached = f.get("requests").requestRules(), map[string]*claim{}
	for host, rules := range edit.requests {
		// The host that was meant would take any request, unnoticed.
		edit.reached[host] = &claim{errorAt(rules.at, "requests limits nothing: no Gateway that the entry matches allows "+host,
			"correct the host or the match, or list the host in the Gateway or under add; if it was taken away, drop its rules too")}
	}
	return edit
}

func (v value) tcpRule() (egress.Rule, bool) {
	at, isRead := v.hostAndPort(egress.AnyPort)
	if isRead && (at.port == egress.AnyPort || egress.IsWildcard(at.host)) {
		v.fail("must name one host and one port", "write it as db.example.com:5432")
		return egress.Rule{}, false
	}
	return egress.Rule{Host: at.host, Port: at.port, Protocol: egress.TCP}, isRead
}

func (e gatewayEdit) claims() []*claim {
	all := slices.AppendSeq([]*claim{e.matches}, maps.Values(e.reached))
	for _, r := range e.remove {
		all = append(all, r.finds)
	}
	return all
}

func (v value) gatewayName() (Key, bool) {
	key := Key{Kind: KindGateway, Name: v.word()}
	atespace, name, qualified := strings.Cut(key.Name, "/")
	if qualified {
		key.Atespace, key.Name = atespace, name
	}
	if egress.IsLabel(key.Name) && (!qualified || egress.IsLabel(atespace)) {
		return key, true
	}
	v.fail("must name a Gateway", "write NAME or ATESPACE/NAME")
	return key, false
}

// hostAndPort reads HOST, HOST:PORT or HOST:*.
func (v value) hostAndPort(defaultPort int) (target, bool) {
	text := strings.ToLower(v.word())
	at := target{text, defaultPort}
	host, port, hasPort := strings.Cut(text, ":")
	number, err := strconv.Atoi(port)
	switch {
	case hasPort && port == "*":
		at = target{host, egress.AnyPort}
	case hasPort && err == nil && number >= 1 && number <= maxPort:
		at = target{host, number}
	case hasPort && err == nil:
		v.fail("cannot be enforced: "+errPort.Error(), "")
		return at, false
	}
	if err := checkHost(at.host); err != nil {
		v.fail("cannot be enforced: "+err.Error(), "write HOST or HOST:PORT")
		return at, false
	}
	return at, true
}

// basesOf lists what an entry makes one Gateway extend. A glob that also matches the base leaves it alone.
func basesOf(entry *layerEntry[gatewayEdit], key Key) []extension {
	_, namesOne := literalPrefix(entry.Name)
	var bases []extension
	for _, e := range entry.gives.extends {
		e.base.Atespace = cmp.Or(e.base.Atespace, key.Atespace)
		if e.base != key || namesOne {
			bases = append(bases, e)
		}
	}
	return bases
}
