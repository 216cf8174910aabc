package githubtest

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Author opens every pull request.
const Author = "contributor"

type pull struct {
	Number      int    `json:"number"`
	User        user   `json:"user"`
	Head        branch `json:"head"`
	Base        branch `json:"base"`
	MergeCommit string `json:"merge_commit_sha"`
	MergedAt    string `json:"merged_at,omitempty"`
	reviews     []review
	// rebased are the commits before MergeCommit that a rebase made, and queued is its entry in the merge queue.
	rebased []string
	queued  *gitRef
}

type gitRef struct {
	Ref    string            `json:"ref"`
	Object map[string]string `json:"object"`
}

type branch struct {
	Name   string     `json:"ref"`
	Commit string     `json:"sha"`
	Repo   repository `json:"repo"`
}

type repository struct {
	ID            int    `json:"id"`
	DefaultBranch string `json:"default_branch"`
}

type review struct {
	ID     int    `json:"id"`
	User   user   `json:"user"`
	State  string `json:"state"`
	Commit string `json:"commit_id"`
}

// OpenPull opens a pull request into main, and returns its number. The test keeps the Git side.
func (s *Server) OpenPull(head string, fromFork bool) int {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.numbers++
	ours := repository{1, "main"}
	p := &pull{Number: s.numbers, User: user{Author}, Head: branch{"topic", head, ours}, Base: branch{Name: "main", Repo: ours}}
	if fromFork {
		p.Head.Repo.ID = 2
	}
	s.pulls = append(s.pulls, p)
	return p.Number
}

func (s *Server) pull(number string) *pull {
	for _, p := range s.pulls {
		if strconv.Itoa(p.Number) == number {
			return p
		}
	}
	return nil
}

func (s *Server) editPull(number int, edit func(*pull)) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	edit(s.pull(strconv.Itoa(number)))
}

// Push moves a pull request's head.
func (s *Server) Push(number int, head string) {
	s.editPull(number, func(p *pull) { p.Head.Commit = head })
}

// Merge closes a pull request as merged by a commit. A rebase has made others before that.
func (s *Server) Merge(number int, commit string, rebased ...string) {
	s.editPull(number, func(p *pull) {
		p.MergeCommit, p.MergedAt, p.rebased, p.queued = commit, time.Now().Format(time.RFC3339), rebased, nil
	})
}

// Enqueue says that the merge queue has made a commit of a pull request on a base, and returns its ref.
func (s *Server) Enqueue(number int, base, commit string) string {
	ref := "refs/heads/gh-readonly-queue/main/pr-" + strconv.Itoa(number) + "-" + base
	s.editPull(number, func(p *pull) { p.queued = &gitRef{ref, map[string]string{"sha": commit}} })
	return ref
}

// Review adds a review of the present head: APPROVED, CHANGES_REQUESTED, COMMENTED or DISMISSED.
func (s *Server) Review(number int, login, state string) {
	s.editPull(number, func(p *pull) {
		p.reviews = append(p.reviews, review{len(p.reviews) + 1, user{login}, state, p.Head.Commit})
	})
}

func (s *Server) routePulls() {
	const root = "GET /repos/" + Repo
	s.routes.HandleFunc(root+"/pulls", func(w http.ResponseWriter, r *http.Request) {
		replyPage(s, w, r, s.pulls, func(p *pull) bool { return p.MergedAt == "" })
	})
	s.routes.HandleFunc(root+"/commits/{commit}/pulls", func(w http.ResponseWriter, r *http.Request) {
		commit := r.PathValue("commit")
		replyPage(s, w, r, s.pulls, func(p *pull) bool {
			return p.MergeCommit == commit || p.Head.Commit == commit || slices.Contains(p.rebased, commit)
		})
	})
	s.routes.HandleFunc(root+"/git/matching-refs/{prefix...}", func(w http.ResponseWriter, r *http.Request) {
		refs := []*gitRef{}
		for _, p := range s.pulls {
			if p.queued != nil && strings.HasPrefix(p.queued.Ref, "refs/"+r.PathValue("prefix")) {
				refs = append(refs, p.queued)
			}
		}
		reply(w, http.StatusOK, refs)
	})
	s.routes.HandleFunc(root+"/pulls/{number}", s.withPull(func(w http.ResponseWriter, _ *http.Request, p *pull) { reply(w, http.StatusOK, p) }))
	s.routes.HandleFunc(root+"/pulls/{number}/reviews", s.withPull(func(w http.ResponseWriter, r *http.Request, p *pull) {
		replyPage(s, w, r, p.reviews, func(review) bool { return true })
	}))
}

func (s *Server) withPull(handle func(http.ResponseWriter, *http.Request, *pull)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if p := s.pull(r.PathValue("number")); p != nil {
			handle(w, r, p)
		} else {
			refuse(w, http.StatusNotFound, "Not Found")
		}
	}
}

func replyPage[T any](s *Server, w http.ResponseWriter, r *http.Request, all []T, keep func(T) bool) {
	kept := slices.DeleteFunc(append([]T{}, all...), func(item T) bool { return !keep(item) })
	start, end := s.page(w, r, len(kept))
	reply(w, http.StatusOK, kept[start:end])
}
