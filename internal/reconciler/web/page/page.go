// Package page is the read-only web page of a loop. The server renders everything; the one
// script asks for the same address again and patches in what differs.
package page

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/axsync/axsync/internal/reconciler/review"
	"github.com/axsync/axsync/internal/reconciler/web/view"
)

// freshness is how old a snapshot may be. The script asks about as often.
const freshness = time.Second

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
	// Repository is the repository's address on GitHub, if it has one.
	Repository string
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
	Snapshot  *view.Snapshot
	Trouble   error
	Query     url.Values
	Simulated bool
	config    *Config

	Tab, Title string
	// Body is the screen's own data, and nil for something that does not exist.
	Body any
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
		{"pull", "pull", "overview", (*screen).pull},
	} {
		page := template.Must(template.Must(layout.Clone()).ParseFS(files, "templates/"+route.name+".html"))
		mux.HandleFunc("GET /"+route.path, func(w http.ResponseWriter, r *http.Request) {
			s := &screen{Query: r.URL.Query(), Simulated: config.Simulated, config: &config, Tab: route.tab}
			s.Snapshot, s.Trouble = config.View.Fleet(freshness)
			if s.News = config.View.News(); s.Snapshot != nil {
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
	switch {
	case s.Snapshot == nil:
		w.WriteHeader(http.StatusServiceUnavailable)
	case s.Body == nil:
		w.WriteHeader(http.StatusNotFound)
	default:
		w.Header().Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(html.Bytes())))
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(html.Bytes()))
		return
	}
	_, _ = html.WriteTo(w) // The viewer has left.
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
