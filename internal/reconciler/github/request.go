package github

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	gh "github.com/google/go-github/v66/github"
)

// maxPages bounds a list at 10,000 items, or 5,000 on Gitea.
const maxPages = 100

var errLongList = fmt.Errorf("GitHub's list has more than %d pages", maxPages)

func (c *Client) inRepo(format string, values ...any) string {
	return "repos/" + c.owner + "/" + c.name + "/" + fmt.Sprintf(format, values...)
}

// page is one reply to a read. Callers share its content, and never edit it.
type page[T any] struct {
	content T
	etag    string
	next    int
}

// read asks with the last reply's ETag, since an unchanged reply costs no quota. Replies go
// into small types of our own, because go-github's do not fit all that Gitea sends.
func read[T any](ctx context.Context, c *Client, path string) (page[T], error) {
	cached, _ := c.pages.Get(path)
	known, _ := cached.(page[T])
	var fresh page[T]
	err := c.do(ctx, func() (*gh.Response, error) {
		request, err := c.api.NewRequest(http.MethodGet, path, nil)
		if err != nil {
			return nil, err
		}
		if known.etag != "" {
			request.Header.Set("If-None-Match", known.etag)
		}
		response, err := c.api.Do(ctx, request, &fresh.content)
		if err == nil {
			fresh.etag, fresh.next = response.Header.Get("ETag"), response.NextPage
		}
		return response, err
	})
	if hasCode(err, http.StatusNotModified) {
		return known, nil
	}
	if err == nil && fresh.etag != "" {
		if kept, _ := json.Marshal(fresh.content); len(kept) <= maxCachedPage {
			c.pages.Add(path, fresh)
		}
	}
	return fresh, err
}

func pages[T any](ctx context.Context, c *Client, path string, filters url.Values) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		// Gitea reads limit in place of per_page, and repeats entries unless the first page is named.
		query := url.Values{"per_page": {"100"}, "limit": {"50"}}
		maps.Copy(query, filters)
		for number := 1; number <= maxPages; number++ {
			query.Set("page", strconv.Itoa(number))
			got, err := read[T](ctx, c, path+"?"+query.Encode())
			if !yield(got.content, err) || err != nil || got.next <= number {
				return
			}
		}
		yield(*new(T), errLongList)
	}
}

func list[T any](ctx context.Context, c *Client, path string, filters url.Values) (all []T, err error) {
	for items, err := range pages[[]T](ctx, c, path, filters) {
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
	}
	return all, nil
}

// find returns the first item of a list that matches, or nil.
func find[T any](ctx context.Context, c *Client, path string, filters url.Values, matches func(T) bool) (*T, error) {
	for items, err := range pages[[]T](ctx, c, path, filters) {
		if err != nil {
			return nil, err
		}
		for _, item := range items {
			if matches(item) {
				return &item, nil
			}
		}
	}
	return nil, nil
}

func (c *Client) write(ctx context.Context, method, path string, body, reply any) error {
	if err := c.writes.Wait(ctx); err != nil {
		return err
	}
	return c.do(ctx, func() (*gh.Response, error) {
		request, err := c.api.NewRequest(method, path, body)
		if err != nil {
			return nil, err
		}
		return c.api.Do(ctx, request, reply)
	})
}

type user struct {
	Login string `json:"login"`
}

func (u user) is(login string) bool { return strings.EqualFold(u.Login, login) }

// self is the name under which the client writes.
func (c *Client) self(ctx context.Context) (string, error) {
	if login := c.login.Load(); login != nil {
		return *login, nil
	}
	me, err := read[user](ctx, c, "user")
	login := me.content.Login
	if hasCode(err, http.StatusForbidden) {
		// The token of an App or of Actions is no user, and only GraphQL names it.
		var reply struct{ Data struct{ Viewer user } }
		err = c.write(ctx, http.MethodPost, "../graphql", map[string]string{"query": "{viewer{login}}"}, &reply)
		login = strings.TrimSuffix(reply.Data.Viewer.Login, "[bot]") + "[bot]"
	}
	if err == nil && (login == "" || login == "[bot]") {
		err = errNoLogin
	}
	if err != nil {
		return "", err
	}
	c.login.Store(&login)
	return login, nil
}

var errNoLogin = &requestError{message: "GitHub did not say whose token this is", fix: fixFor(http.StatusBadRequest)}
