// Package page is the read-only web page of a loop. The server renders everything; the one
// script asks for the same address again, and Idiomorph patches in what differs.
package page

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/internal/reconciler/review"
	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/internal/reconciler/web/view"
	"github.com/axsync/axsync/state"
)

const (
	// freshness is how old a snapshot may be. The script asks about as often.
	freshness = time.Second
	// sumFreshness is the same for the sums of a whole fleet's tokens and traffic.
	sumFreshness = 10 * time.Second
)

//go:embed assets templates
var files embed.FS

var securityHeaders = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
	"Cross-Origin-Opener-Policy":   "same-origin",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Referrer-Policy":              "no-referrer",
	"X-Content-Type-Options":       "nosniff",
	"Cache-Control":                "private, no-cache",
}

// Config is what the page shows, and to whom.
type Config struct {
	Access
	View *view.View
	// Pulls lists the open pull requests. It is nil when none are reviewed.
	Pulls func() []review.Open
	// Commits gives the source's history. It may be nil, or give nil.
	Commits func() *source.Repository
	// Repository is the repository's address on GitHub, if it has one.
	Repository string
	// Flags lead a command to the loop's target.
	Flags string
	// Watches says that the source is a directory, whose files need not be those of its commit.
	Watches bool
	// Simulated says that the target runs nothing.
	Simulated bool
}

// Every page is directly below the root and every link is relative, so a proxy may serve
// them under any prefix.

// CommitPath is the page of a commit.
func CommitPath(commit string) string { return "commit?id=" + url.QueryEscape(commit) }

func pullPath(number int) string { return fmt.Sprintf("pull?number=%d", number) }

// Commit is the public address of a commit's page.
func (a Access) Commit(commit string) string { return a.public(CommitPath(commit)) }

// Pull is the public address of a pull request's plan.
func (a Access) Pull(number int) string { return a.public(pullPath(number)) }

func (a Access) public(path string) string { return strings.TrimRight(a.PublicURL, "/") + "/" + path }

// screen is what a template is given.
type screen struct {
	view.News
	// Snapshot is nil if the target has never been read; Trouble says why it is missing or old.
	Snapshot           *view.Snapshot
	Orders             state.Orders
	Trouble            error
	Query              url.Values
	Simulated, Watches bool
	// HasToken says that the viewer has given the token, and so may see what agents wrote.
	HasToken bool
	config   *Config

	Tab, Title string
	// Body is the screen's own data. Without it, Explanation and status say why.
	Body        any
	Explanation string
	status      int
}

// refuse leaves the screen with no body.
func (s *screen) refuse(status int, title, explanation string) {
	s.status, s.Title, s.Explanation = status, title, explanation
}

// look reads what every screen needs.
func (s *screen) look() {
	s.Snapshot, s.Trouble = s.config.View.Fleet(freshness)
	s.News = s.config.View.News()
	if s.Snapshot == nil {
		s.refuse(http.StatusServiceUnavailable, "Nothing is known yet", "")
		return
	}
	orders, err := s.config.View.Orders(s.Snapshot, freshness)
	if orders != nil {
		s.Orders = *orders
	}
	s.Trouble = cmp.Or(s.Trouble, err)
}

// New returns the handler of "/".
func New(config Config) http.Handler {
	layout := template.Must(template.New("layout.html").Funcs(functions).ParseFS(files, "templates/layout.html", "templates/parts.html"))
	mux := http.NewServeMux()
	for _, route := range []struct {
		path, name, tab string
		fill            func(*screen)
	}{
		{"{$}", "overview", "overview", (*screen).overview},
		{"tasks", "tasks", "tasks", (*screen).tasks},
		{"task", "task", "tasks", (*screen).task},
		{"reach", "reach", "reach", (*screen).reach},
		{"history", "history", "history", (*screen).history},
		{"commit", "commit", "history", (*screen).commit},
		{"apply", "apply", "history", (*screen).apply},
		{"log", "log", "tasks", (*screen).log},
		{"usage", "usage", "usage", (*screen).usage},
		{"pull", "pull", "overview", (*screen).pull},
		{"{other}", "overview", "", func(s *screen) { s.refuse(http.StatusNotFound, "No such page", "") }},
	} {
		page := template.Must(template.Must(layout.Clone()).ParseFS(files, "templates/"+route.name+".html"))
		mux.HandleFunc("GET /"+route.path, func(w http.ResponseWriter, r *http.Request) {
			s := &screen{Query: r.URL.Query(), Simulated: config.Simulated, Watches: config.Watches, HasToken: config.Token != "", config: &config, Tab: route.tab}
			s.look()
			if s.Snapshot != nil {
				route.fill(s)
			}
			s.serve(w, r, page)
		})
	}
	mux.Handle("GET /assets/{name}", http.FileServerFS(files))
	guarded := config.guard(mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range securityHeaders {
			w.Header().Set(name, value)
		}
		guarded.ServeHTTP(w, r)
	})
}

func (s *screen) serve(w http.ResponseWriter, r *http.Request, page *template.Template) {
	var html bytes.Buffer
	if err := page.Execute(&html, s); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	if s.HasToken {
		w.Header().Set("Cache-Control", "no-store") // What agents wrote stays off the viewer's disk.
	}
	if s.status != 0 {
		w.WriteHeader(s.status)
		_, _ = html.WriteTo(w) // The viewer has left.
		return
	}
	w.Header().Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(html.Bytes())))
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(html.Bytes()))
}

// Command gives a line to paste.
func (s *screen) Command(words ...string) string { return report.Command(s.flags(), words...) }

// Message is text for one of the loop's, whose commands can then be pasted.
func (s *screen) Message(message string) string { return report.WithFlags(text(message), s.flags()) }

func (s *screen) flags() string {
	flags := strings.TrimSpace(s.config.Flags + " --fleet " + s.Fleet)
	if s.Env != "" {
		flags += " --env " + s.Env
	}
	return flags
}

// OnGitHub returns "" for a fleet that is not there.
func (s *screen) OnGitHub(parts ...string) string {
	if s.config.Repository == "" {
		return ""
	}
	for i, part := range parts {
		parts[i] = (&url.URL{Path: part}).EscapedPath()
	}
	address, _ := url.JoinPath(s.config.Repository, parts...)
	return address
}
