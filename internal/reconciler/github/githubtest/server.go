// Package githubtest is a stateful GitHub for tests, which enforces the real one's limits.
package githubtest

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
	"time"
)

// Repo is the only repository that the server has.
const Repo = "acme/fleet"

// GitHub's secondary limits on creating content.
const (
	writesPerMinute = 80
	writesPerHour   = 500
)

// Server is a GitHub API on the loopback interface.
type Server struct {
	// URL is the root of the API.
	URL string

	routes   *http.ServeMux
	mutex    sync.Mutex
	statuses map[string][]Status
	faults   []Fault
	requests []string
	writes   []time.Time
	gitea    bool
	// unchanged counts the reads that were answered with 304.
	unchanged int

	pulls    []*pull
	comments []*Comment
	issues   []*Issue
	// numbers counts pull requests and issues together.
	numbers int
	teams   map[string][]string
	app     *app
}

// Fault replaces the reply to one request.
type Fault struct {
	// Method is that of the request to fail; empty matches any.
	Method string
	// Code 0 drops the connection.
	Code    int
	Header  map[string]string
	Message string
	// TakesEffect carries the request out first.
	TakesEffect bool
}

// New starts a server that stops with the test.
func New(t testing.TB) *Server {
	t.Helper()
	s := &Server{routes: http.NewServeMux(), statuses: map[string][]Status{}, teams: map[string][]string{}}
	s.routes.HandleFunc("POST /repos/"+Repo+"/statuses/{commit}", s.createStatus)
	s.routes.HandleFunc("GET /repos/"+Repo+"/commits/{commit}/status", s.combinedStatus)
	s.routePulls()
	s.routePosts()
	s.routeIdentity()
	s.routes.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusNotFound, "Not Found") })
	server := httptest.NewServer(http.HandlerFunc(s.serve))
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Fail queues faults, each for one request, in order.
func (s *Server) Fail(faults ...Fault) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.faults = append(s.faults, faults...)
}

// ReplyLikeGitea names a status's state "status" in replies, and pages by "limit".
func (s *Server) ReplyLikeGitea() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.gitea = true
}

// Requests returns the method of every request so far.
func (s *Server) Requests() []string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return append([]string(nil), s.requests...)
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.requests = append(s.requests, r.Method)
	if len(s.faults) == 0 || s.faults[0].Method != "" && s.faults[0].Method != r.Method {
		s.handle(w, r)
		return
	}
	fault := s.faults[0]
	s.faults = s.faults[1:]
	if fault.TakesEffect {
		s.handle(httptest.NewRecorder(), r)
	}
	if fault.Code == 0 {
		panic(http.ErrAbortHandler)
	}
	for name, value := range fault.Header {
		w.Header().Set(name, value)
	}
	refuse(w, fault.Code, fault.Message)
}

func (s *Server) handle(w http.ResponseWriter, r *http.Request) {
	switch token := tokenOf(r); {
	case !s.accepts(r):
		refuse(w, http.StatusUnauthorized, "Bad credentials")
		return
	case token == ReadOnlyToken && r.Method != http.MethodGet && r.URL.Path != "/graphql":
		refuse(w, http.StatusForbidden, notAccessible)
		return
	case r.Method == http.MethodGet:
		s.handleRead(w, r)
		return
	}
	if wait := max(s.untilRoom(writesPerMinute, time.Minute), s.untilRoom(writesPerHour, time.Hour)); wait > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(wait.Seconds())+1))
		refuse(w, http.StatusForbidden, "You have exceeded a secondary rate limit.")
		return
	}
	s.writes = append(s.writes, time.Now())
	s.routes.ServeHTTP(w, r)
}

func (s *Server) handleRead(w http.ResponseWriter, r *http.Request) {
	answer := httptest.NewRecorder()
	s.routes.ServeHTTP(answer, r)
	maps.Copy(w.Header(), answer.Header())
	if answer.Code == http.StatusOK {
		etag := fmt.Sprintf(`"%x"`, sha256.Sum256(append(answer.Body.Bytes(), answer.Header().Get("Link")...)))
		w.Header().Set("ETag", etag)
		if r.Header.Get("If-None-Match") == etag {
			s.unchanged++
			w.WriteHeader(http.StatusNotModified)
			return
		}
	}
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w) // as in reply
}

// Usage counts the writes that were accepted, and the reads that cost no quota.
func (s *Server) Usage() (writes, unchanged int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return len(s.writes), s.unchanged
}

func (s *Server) untilRoom(allowed int, window time.Duration) time.Duration {
	if len(s.writes) < allowed {
		return 0
	}
	return window - time.Since(s.writes[len(s.writes)-allowed])
}

func refuse(w http.ResponseWriter, code int, message string) {
	reply(w, code, map[string]string{"message": message})
}

func reply(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // A client that went away is its own test's concern.
}
