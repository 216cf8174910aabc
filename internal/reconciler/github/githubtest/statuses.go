package githubtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	maxDescription = 140
	maxPerContext  = 1000
)

// Status is a commit status as it was posted.
type Status struct {
	State       string `json:"state,omitempty"`
	Context     string `json:"context"`
	Description string `json:"description"`
	URL         string `json:"target_url"`
}

// Statuses returns every status of a commit, oldest first.
func (s *Server) Statuses(commit string) []Status {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.Clone(s.statuses[commit])
}

// AddStatus stores a status as if another program had posted it.
func (s *Server) AddStatus(commit string, status Status) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.statuses[commit] = append(s.statuses[commit], status)
}

func (s *Server) createStatus(w http.ResponseWriter, r *http.Request) {
	var status Status
	if err := json.NewDecoder(r.Body).Decode(&status); err != nil {
		refuse(w, http.StatusBadRequest, "Problems parsing JSON")
		return
	}
	status.Context = cmp.Or(status.Context, "default")
	commit := r.PathValue("commit")
	if problem := s.statusProblem(commit, status); problem != "" {
		refuse(w, http.StatusUnprocessableEntity, problem)
		return
	}
	s.statuses[commit] = append(s.statuses[commit], status)
	reply(w, http.StatusCreated, status)
}

var fullHash = regexp.MustCompile(`^[0-9a-f]{40}$`)

func (s *Server) statusProblem(commit string, status Status) string {
	earlier := 0
	for _, other := range s.statuses[commit] {
		if strings.EqualFold(other.Context, status.Context) {
			earlier++
		}
	}
	switch {
	case !fullHash.MatchString(commit):
		return "No commit found for SHA: " + commit
	case !slices.Contains([]string{"pending", "success", "failure", "error"}, status.State):
		return "state is not included in the list"
	case utf8.RuneCountInString(status.Description) > maxDescription:
		return "description is too long"
	case strings.ContainsFunc(status.Description, func(r rune) bool { return utf8.RuneLen(r) == 4 }):
		return "description doesn't accept 4-byte Unicode"
	case earlier >= maxPerContext:
		return "this SHA and context has reached the maximum number of statuses"
	default:
		return ""
	}
}

type listedStatus struct {
	Status
	GiteaState string `json:"status,omitempty"`
}

func (s *Server) combinedStatus(w http.ResponseWriter, r *http.Request) {
	latest := []listedStatus{}
	seen := map[string]bool{}
	for _, status := range slices.Backward(s.statuses[r.PathValue("commit")]) {
		if context := strings.ToLower(status.Context); !seen[context] {
			seen[context] = true
			listed := listedStatus{Status: status}
			if s.gitea {
				listed.State, listed.GiteaState = "", status.State
			}
			latest = append(latest, listed)
		}
	}
	start, end := s.page(w, r, len(latest))
	reply(w, http.StatusOK, map[string][]listedStatus{"statuses": latest[start:end]})
}

// page returns the bounds of the page that was asked for, and links to the next.
func (s *Server) page(w http.ResponseWriter, r *http.Request, total int) (start, end int) {
	query := r.URL.Query()
	number := func(name string, fallback int) int {
		if value, err := strconv.Atoi(query.Get(name)); err == nil && value > 0 {
			return value
		}
		return fallback
	}
	page, size := number("page", 1), min(number("per_page", 30), 100)
	if s.gitea {
		size = min(number("limit", 30), 50)
	}
	if page*size < total {
		query.Set("page", strconv.Itoa(page+1))
		w.Header().Set("Link", fmt.Sprintf(`<http://%s%s?%s>; rel="next"`, r.Host, r.URL.Path, query.Encode()))
	}
	return min((page-1)*size, total), min(page*size, total)
}
