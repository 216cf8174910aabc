package page

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// minTokenLength makes guessing hopeless, so attempts need no limit.
const minTokenLength = 16

// Access says who may see the page.
type Access struct {
	// Token, if set, is asked of everyone.
	Token     string
	Listening net.Addr
	// PublicURL is where others reach the listener, if that is known.
	PublicURL string
	// HasWebhook says that GitHub is meant to reach the listener.
	HasWebhook bool
}

// Check finds a wrong setting.
func (a Access) Check() error {
	if a.Token != "" && len(a.Token) < minTokenLength {
		return fmt.Errorf("AXSYNC_WEB_TOKEN needs at least %d characters; `openssl rand -hex 16` makes one", minTokenLength)
	}
	if a.PublicURL == "" {
		return nil
	}
	public, err := url.Parse(a.PublicURL)
	if err != nil || public.Scheme != "http" && public.Scheme != "https" || public.Host == "" || public.User != nil || strings.ContainsAny(a.PublicURL, "?#") {
		return errors.New("--public-url must be an http or https URL with no user, password or query")
	}
	if a.Listening == nil {
		return errors.New("--public-url needs --listen")
	}
	if why := a.WhyOff(); why != "" {
		return errors.New("--public-url would link to a page that is off: " + why)
	}
	return nil
}

// WhyOff is empty if the page is served. A tunnel can look like a local browser in every
// way, so any sign that the listener is reached from outside closes the page.
func (a Access) WhyOff() string {
	const fix = ", so the page needs a token in AXSYNC_WEB_TOKEN"
	public, err := url.Parse(a.PublicURL)
	switch {
	case a.Token != "":
		return ""
	case !isLoopback(a.Listening.String()):
		return "--listen is not a loopback address" + fix
	case a.HasWebhook:
		return "a webhook means that this address is reached from outside" + fix
	case err != nil || a.PublicURL != "" && !isLoopback(public.Host):
		return "--public-url is not a loopback address" + fix
	}
	return ""
}

func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

func (a Access) guard(next http.Handler) http.Handler {
	isOff := a.WhyOff() != ""
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case isOff:
			http.Error(w, "The page is off. Set AXSYNC_WEB_TOKEN to turn it on.", http.StatusNotFound)
		case a.Token != "" && !a.hasToken(r):
			w.Header().Set("WWW-Authenticate", `Basic realm="axsync", charset="UTF-8"`)
			http.Error(w, "Give the token in AXSYNC_WEB_TOKEN as the password, with any user name.", http.StatusUnauthorized)
		case a.Token == "" && (!isLoopback(r.Host) || isProxied(r)):
			http.Error(w, "With no AXSYNC_WEB_TOKEN, the page answers only at localhost, and not through a proxy.", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func (a Access) hasToken(r *http.Request) bool {
	given, isBearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if !isBearer {
		_, given, _ = r.BasicAuth()
	}
	got, want := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(a.Token))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// isProxied counts HTTP/1.0, which no browser speaks and a bare nginx proxy_pass does.
func isProxied(r *http.Request) bool {
	for name := range r.Header {
		if strings.Contains(name, "Forwarded") || name == "Via" || strings.HasSuffix(name, "-Ip") {
			return true
		}
	}
	return !r.ProtoAtLeast(1, 1)
}
