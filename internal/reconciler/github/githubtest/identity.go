package githubtest

import (
	"crypto/rsa"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v4"
)

// The tokens that the server accepts, and the names under which they write.
const (
	Token = "githubtest-token"
	Login = "fleet-robot"
	// BotToken is that of an App's installation or of Actions, and ReadOnlyToken that of a fork's job.
	BotToken      = "githubtest-bot-token"
	ReadOnlyToken = "githubtest-read-only-token"
	BotLogin      = "fleet-app[bot]"
)

const notAccessible = "Resource not accessible by integration"

type user struct {
	Login string `json:"login"`
}

type app struct {
	key      *rsa.PublicKey
	lifetime time.Duration
}

// InstallApp lets the holder of a key buy BotToken, which is said to last for lifetime.
func (s *Server) InstallApp(key *rsa.PublicKey, lifetime time.Duration) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.app = &app{key, lifetime}
}

// AddTeam makes "org/team".
func (s *Server) AddTeam(name string, members ...string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.teams[name] = members
}

func tokenOf(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

func authorOf(r *http.Request) user {
	if tokenOf(r) == Token {
		return user{Login}
	}
	return user{BotLogin}
}

func (s *Server) accepts(r *http.Request) bool {
	if !strings.Contains(r.URL.Path, "/installation") {
		return slices.Contains([]string{Token, BotToken, ReadOnlyToken}, tokenOf(r))
	}
	if s.app == nil {
		return false
	}
	_, err := jwt.Parse(tokenOf(r), func(*jwt.Token) (any, error) { return s.app.key, nil }, jwt.WithValidMethods([]string{"RS256"}))
	return err == nil
}

func (s *Server) routeIdentity() {
	s.routes.HandleFunc("GET /user", func(w http.ResponseWriter, r *http.Request) {
		if tokenOf(r) != Token {
			refuse(w, http.StatusForbidden, notAccessible)
			return
		}
		reply(w, http.StatusOK, authorOf(r))
	})
	s.routes.HandleFunc("POST /graphql", func(w http.ResponseWriter, r *http.Request) {
		reply(w, http.StatusOK, map[string]map[string]user{"data": {"viewer": authorOf(r)}})
	})
	s.routes.HandleFunc("GET /repos/"+Repo+"/installation", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, map[string]int{"id": 7})
	})
	s.routes.HandleFunc("POST /app/installations/7/access_tokens", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusCreated, map[string]string{"token": BotToken, "expires_at": time.Now().Add(s.app.lifetime).Format(time.RFC3339)})
	})
	// A workflow's token has no permission on the organization.
	s.routes.HandleFunc("GET /orgs/{org}/teams", func(w http.ResponseWriter, r *http.Request) {
		if tokenOf(r) != Token && s.app == nil {
			refuse(w, http.StatusForbidden, notAccessible)
			return
		}
		teams := []map[string]string{}
		for name := range s.teams {
			if slug, isOurs := strings.CutPrefix(name, r.PathValue("org")+"/"); isOurs {
				teams = append(teams, map[string]string{"slug": slug})
			}
		}
		reply(w, http.StatusOK, teams)
	})
	s.routes.HandleFunc("GET /orgs/{org}/teams/{team}/memberships/{login}", func(w http.ResponseWriter, r *http.Request) {
		if tokenOf(r) != Token && s.app == nil || !slices.Contains(s.teams[r.PathValue("org")+"/"+r.PathValue("team")], r.PathValue("login")) {
			refuse(w, http.StatusNotFound, "Not Found")
			return
		}
		reply(w, http.StatusOK, map[string]string{"state": "active"})
	})
}
