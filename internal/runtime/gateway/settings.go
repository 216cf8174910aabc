package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/axsync/axsync/egress"
)

// None as a setting's only value stands for the empty list.
const None = "none"

// Settings are what the runtime's owner adds to every policy. They grant no host.
type Settings struct {
	// Resolve holds HOST=IP:PORT and HOST:PORT=IP:PORT.
	Resolve []string `json:"resolve,omitempty"`
	// AllowPrivate holds addresses, CIDR ranges, names, and "*." with a name.
	AllowPrivate []string `json:"allowPrivate,omitempty"`
	// GrantSecrets holds ATESPACE=NAMESPACE.
	GrantSecrets []string `json:"grantSecrets,omitempty"`
}

// Check says what is wrong with the settings.
func (s Settings) Check() error {
	_, err := Settings{}.With(s).parse()
	return err
}

// With replaces each list for which given has values.
func (s Settings) With(given Settings) Settings {
	choose := func(old, given []string) []string {
		if len(given) == 0 {
			return old
		}
		if slices.Equal(given, []string{None}) {
			return nil
		}
		return slices.Compact(slices.Sorted(slices.Values(given)))
	}
	return Settings{choose(s.Resolve, given.Resolve), choose(s.AllowPrivate, given.AllowPrivate), choose(s.GrantSecrets, given.GrantSecrets)}
}

type setting struct {
	flag   string
	values []string
	add    func(*routes, string) error
}

func (s Settings) each() []setting {
	return []setting{
		{"--resolve", s.Resolve, (*routes).addMapping},
		{"--allow-private", s.AllowPrivate, (*routes).addPrivate},
		{"--grant-secrets", s.GrantSecrets, (*routes).addGrant},
	}
}

// Flags spells the settings as on a command line.
func (s Settings) Flags() []string {
	var flags []string
	for _, setting := range s.each() {
		for _, value := range setting.values {
			flags = append(flags, setting.flag, value)
		}
	}
	return flags
}

// Equal compares settings that With has put in order.
func (s Settings) Equal(other Settings) bool { return slices.Equal(s.Flags(), other.Flags()) }

func (s Settings) String() string { return cmp.Or(strings.Join(s.Flags(), " "), "no settings") }

// routes are Settings, parsed.
type routes struct {
	mapped        map[hostPort]netip.AddrPort
	privateRanges []netip.Prefix
	privateHosts  egress.Policy
	grants        map[grant]bool
}

type hostPort struct {
	host string
	port int
}

type grant struct{ atespace, namespace string }

func (s Settings) parse() (*routes, error) {
	r := &routes{mapped: map[hostPort]netip.AddrPort{}, grants: map[grant]bool{}}
	for _, setting := range s.each() {
		for _, value := range setting.values {
			if value == None {
				return nil, fmt.Errorf("%s %s must stand alone", setting.flag, None)
			}
			if err := setting.add(r, value); err != nil {
				return nil, fmt.Errorf("%s %q: %w", setting.flag, value, err)
			}
		}
	}
	return r, nil
}

func (r *routes) addMapping(text string) error {
	from, to, _ := strings.Cut(text, "=")
	host, portText, hasPort := strings.Cut(from, ":")
	host, isName := canonicalName(host)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	address, err := netip.ParseAddrPort(to)
	if !isName || hasPort && (portErr != nil || port == 0) || err != nil || address.Port() == 0 {
		return errors.New("write HOST=IP:PORT, or HOST:PORT=IP:PORT for one port, with no wildcard")
	}
	key := hostPort{host, int(port)}
	if other, taken := r.mapped[key]; taken && other != address {
		return fmt.Errorf("%s is also mapped to %s", from, other)
	}
	r.mapped[key] = address
	return nil
}

func (r *routes) addPrivate(text string) error {
	if address, err := netip.ParseAddr(text); err == nil {
		text = netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen()).String()
	}
	if prefix, err := netip.ParsePrefix(text); err == nil {
		r.privateRanges = append(r.privateRanges, prefix)
		return nil
	}
	host := strings.ToLower(text)
	if host == egress.AnyHost || egress.CheckHost(host) != nil {
		return errors.New(`write an address, a CIDR range, a name, or "*." and a name`)
	}
	r.privateHosts = egress.NewPolicy(append(r.privateHosts, egress.Rule{Host: host}))
	return nil
}

func (r *routes) addGrant(text string) error {
	atespace, namespace, _ := strings.Cut(text, "=")
	if !egress.IsLabel(atespace) || !egress.IsLabel(namespace) {
		return errors.New("write ATESPACE=NAMESPACE, each of lowercase letters, digits and hyphens")
	}
	r.grants[grant{atespace, namespace}] = true
	return nil
}

func (r *routes) mapping(t target) (netip.AddrPort, bool) {
	if address, ok := r.mapped[hostPort{t.host, t.port}]; ok {
		return address, true
	}
	address, ok := r.mapped[hostPort{t.host, egress.AnyPort}]
	return address, ok
}

func (r *routes) granted(atespace, namespace string) bool {
	return atespace == namespace || r.grants[grant{atespace, namespace}]
}
