package githubtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"unicode/utf8"
)

const maxBody = 65536

// Comment is a comment on a pull request.
type Comment struct {
	ID   int    `json:"id"`
	Body string `json:"body"`
	URL  string `json:"html_url"`
	User user   `json:"user"`
	pull int
}

// Issue is an issue.
type Issue struct {
	Number int    `json:"number"`
	Title  string `json:"title"`
	Body   string `json:"body"`
	State  string `json:"state"`
	URL    string `json:"html_url"`
	User   user   `json:"user"`
}

// Comments returns those of a pull request, oldest first.
func (s *Server) Comments(pull int) (comments []Comment) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, comment := range s.comments {
		if comment.pull == pull {
			comments = append(comments, *comment)
		}
	}
	return comments
}

// AddComment stores a comment as if someone else had written it.
func (s *Server) AddComment(pull int, login, body string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.addComment(pull, user{login}, body)
}

func (s *Server) addComment(pull int, author user, body string) *Comment {
	id := len(s.comments) + 1
	s.comments = append(s.comments, &Comment{id, body, fmt.Sprintf("%s/pull/%d#issuecomment-%d", s.URL, pull, id), author, pull})
	return s.comments[id-1]
}

// Issues returns every issue, oldest first.
func (s *Server) Issues() (issues []Issue) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, issue := range s.issues {
		issues = append(issues, *issue)
	}
	return issues
}

func (s *Server) routePosts() {
	const root = " /repos/" + Repo + "/issues"
	s.routes.HandleFunc("GET"+root+"/{number}/comments", s.withPull(func(w http.ResponseWriter, r *http.Request, p *pull) {
		replyPage(s, w, r, s.comments, func(comment *Comment) bool { return comment.pull == p.Number })
	}))
	s.routes.HandleFunc("POST"+root+"/{number}/comments", s.withPull(func(w http.ResponseWriter, r *http.Request, p *pull) {
		if post, valid := readPost(w, r); valid {
			reply(w, http.StatusCreated, s.addComment(p.Number, authorOf(r), post.Body))
		}
	}))
	s.routes.HandleFunc("PATCH"+root+"/comments/{id}", func(w http.ResponseWriter, r *http.Request) {
		if id, _ := strconv.Atoi(r.PathValue("id")); id < 1 || id > len(s.comments) {
			refuse(w, http.StatusNotFound, "Not Found")
		} else if post, valid := readPost(w, r); valid {
			s.comments[id-1].Body = post.Body
			reply(w, http.StatusOK, s.comments[id-1])
		}
	})
	s.routes.HandleFunc("GET"+root, func(w http.ResponseWriter, r *http.Request) {
		state := cmp.Or(r.URL.Query().Get("state"), "open")
		replyPage(s, w, r, s.issues, func(issue *Issue) bool { return state == "all" || issue.State == state })
	})
	s.routes.HandleFunc("POST"+root, func(w http.ResponseWriter, r *http.Request) {
		if post, valid := readPost(w, r); valid {
			s.numbers++
			issue := &Issue{s.numbers, post.Title, post.Body, "open", fmt.Sprintf("%s/issues/%d", s.URL, s.numbers), authorOf(r)}
			s.issues = append(s.issues, issue)
			reply(w, http.StatusCreated, issue)
		}
	})
	s.routes.HandleFunc("PATCH"+root+"/{number}", s.editIssue)
}

func (s *Server) editIssue(w http.ResponseWriter, r *http.Request) {
	for _, issue := range s.issues {
		if strconv.Itoa(issue.Number) == r.PathValue("number") {
			if post, valid := readPost(w, r); valid {
				issue.Body, issue.State = post.Body, cmp.Or(post.State, issue.State)
				reply(w, http.StatusOK, issue)
			}
			return
		}
	}
	refuse(w, http.StatusNotFound, "Not Found")
}

func readPost(w http.ResponseWriter, r *http.Request) (post Issue, valid bool) {
	switch err := json.NewDecoder(r.Body).Decode(&post); {
	case err != nil:
		refuse(w, http.StatusBadRequest, "Problems parsing JSON")
	case post.Body == "" || utf8.RuneCountInString(post.Body) > maxBody:
		refuse(w, http.StatusUnprocessableEntity, "Body is empty or too long (maximum is 65536 characters)")
	default:
		return post, true
	}
	return post, false
}
