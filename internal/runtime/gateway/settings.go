package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/axsync/axsync/egress"
)

// None as a setting's only value clears it.
const None = "none"

// defaultIssuer is a URL that leads nowhere, for servers that are handed the keys.
const defaultIssuer = "https://axsync.invalid"

// Settings are what the runtime's owner adds to every policy. They grant no host.
type Settings struct {
	// Resolve holds HOST=IP:PORT and HOST:PORT=IP:PORT.
	Resolve []string `json:"resolve,omitempty"`
	// AllowPrivate holds addresses, CIDR ranges, names, and "*." with a name.
	AllowPrivate []string `json:"allowPrivate,omitempty"`
	// GrantSecrets holds ATESPACE=NAMESPACE.
	GrantSecrets []string `json:"grantSecrets,omitempty"`
	// Proxy is a URL. It may hold credentials, so only Masked settings are shown.
	Proxy string `json:"proxy,omitempty"`
	// NoProxy holds the items of a NO_PROXY variable.
	NoProxy []string `json:"noProxy,omitempty"`
	// ProxyResolves holds the host patterns whose names the proxy is given in place of an address.
	ProxyResolves []string `json:"proxyResolves,omitempty"`
	// Issuer is the URL in tasks' identity tokens, and IssuerListen where their keys are served.
	Issuer       string `json:"issuer,omitempty"`
	IssuerListen string `json:"issuerListen,omitempty"`
}

// Check says what is wrong with the settings.
func (s Settings) Check() error {
	_, err := Settings{}.With(s).parse()
	return err
}

// With replaces each setting for which given has a value.
func (s Settings) With(given Settings) Settings {
	list := func(old, given []string) []string {
		if len(given) == 0 {
			return old
		}
		if slices.Equal(given, []string{None}) {
			return nil
		}
		return slices.Compact(slices.Sorted(slices.Values(given)))
	}
	single := func(old, given string) string {
		if given == None {
			return ""
		}
		return cmp.Or(given, old)
	}
	return Settings{
		list(s.Resolve, given.Resolve), list(s.AllowPrivate, given.AllowPrivate), list(s.GrantSecrets, given.GrantSecrets),
		single(s.Proxy, given.Proxy), list(s.NoProxy, given.NoProxy), list(s.ProxyResolves, given.ProxyResolves),
		single(s.Issuer, given.Issuer), single(s.IssuerListen, given.IssuerListen),
	}
}

// proxyLogin also finds the credentials in a URL that does not parse.
var proxyLogin = regexp.MustCompile(`(?s)^(https?://)?.*@`)

// Masked hides the proxy's user too, which may be a token.
func (s Settings) Masked() Settings {
	s.Proxy = proxyLogin.ReplaceAllString(s.Proxy, "${1}***@")
	return s
}

// IssuerURL is the iss claim of tasks' identity tokens.
func (s Settings) IssuerURL() string {
	host, _, _ := net.SplitHostPort(s.IssuerListen)
	if s.Issuer != "" || host == "" || net.ParseIP(host).IsUnspecified() {
		return cmp.Or(s.Issuer, defaultIssuer)
	}
	return "http://" + s.IssuerListen
}

type setting struct {
	flag   string
	values []string
	add    func(*routes, string) error
}

// each masks the values, since they end up in messages.
func (s Settings) each() []setting {
	single := func(value string) []string {
		return slices.DeleteFunc([]string{value}, func(v string) bool { return v == "" })
	}
	return []setting{
		{"--resolve", s.Resolve, (*routes).addMapping},
		{"--allow-private", s.AllowPrivate, (*routes).addPrivate},
		{"--grant-secrets", s.GrantSecrets, (*routes).addGrant},
		{"--proxy", single(s.Masked().Proxy), func(r *routes, _ string) error { return r.setProxy(s.Proxy, s.NoProxy) }},
		{"--no-proxy", s.NoProxy, checkNoProxy},
		{"--proxy-resolves", s.ProxyResolves, (*routes).addProxyName},
		{"--issuer", single(s.Issuer), checkIssuer},
		{"--issuer-listen", single(s.IssuerListen), checkListen},
	}
}

// Flags spells the Masked settings as on a command line.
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
func (s Settings) Equal(other Settings) bool {
	return s.Proxy == other.Proxy && slices.Equal(s.Flags(), other.Flags())
}

func (s Settings) String() string { return cmp.Or(strings.Join(s.Flags(), " "), "no settings") }

// routes are Settings, parsed.
type routes struct {
	mapped        map[hostPort]netip.AddrPort
	privateRanges []netip.Prefix
	privateHosts  egress.Policy
	grants        map[grant]bool
	// proxy is nil if there is none.
	proxy      func(*url.URL) (*url.URL, error)
	proxyNames egress.Policy
	issuer     string
}

type hostPort struct {
	host string
	port int
}

type grant struct{ atespace, namespace string }

func (s Settings) parse() (*routes, error) {
	r := &routes{mapped: map[hostPort]netip.AddrPort{}, grants: map[grant]bool{}, issuer: s.IssuerURL()}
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

// isPlainURL reports whether address is of HTTP, and has a host but no query or fragment.
func isPlainURL(address *url.URL) bool {
	return (address.Scheme == "http" || address.Scheme == "https") && address.Hostname() != "" && address.RawQuery == "" && address.Fragment == ""
}

func (r *routes) setProxy(text string, except []string) error {
	address, err := url.Parse(text) // its error would quote the password
	if err != nil || !isPlainURL(address) || strings.Trim(address.Path, "/") != "" {
		return errors.New("write http://HOST:PORT or https://HOST:PORT, and percent-encode a USER:PASSWORD@ in it")
	}
	r.proxy = proxyChooser(text, except)
	return nil
}

func checkNoProxy(_ *routes, text string) error {
	if strings.Contains(text, "://") || len(strings.Fields(text)) > 1 {
		return errors.New("write domains, addresses or CIDR ranges, separated by commas")
	}
	return nil
}

func (r *routes) addProxyName(text string) error {
	host := strings.ToLower(text)
	if egress.CheckHost(host) != nil {
		return errors.New(`write a name, "*." and a name, or "*"`)
	}
	r.proxyNames = egress.NewPolicy(append(r.proxyNames, egress.Rule{Host: host}))
	return nil
}

func checkIssuer(_ *routes, text string) error {
	address, err := url.Parse(text)
	if err != nil || !isPlainURL(address) || address.User != nil {
		return errors.New("write an https or http URL with no user, query or fragment")
	}
	return nil
}

func checkListen(_ *routes, text string) error {
	_, portText, _ := net.SplitHostPort(text)
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		return errors.New("write HOST:PORT, or :PORT for every address, with a port from 1 to 65535")
	}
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
