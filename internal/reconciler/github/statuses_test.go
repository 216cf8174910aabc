package github

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/charmbracelet/log"

	"github.com/axsync/axsync/internal/reconciler/github/githubtest"
	"github.com/axsync/axsync/internal/testbed"
)

const get, post = http.MethodGet, http.MethodPost

var commit = hash(0)

func hash(n int) string { return fmt.Sprintf("%040x", n) }

func status(state State) Status { return Status{Commit: commit, Context: "axsync/acme", State: state} }

// rig records waits in place of sleeping.
type rig struct {
	*Statuses
	logged bytes.Buffer
	waits  []time.Duration
	onWait func()
}

func newRig(t *testing.T, server *githubtest.Server, change ...func(*Config)) *rig {
	config := Config{Repo: githubtest.Repo, API: server.URL, Token: githubtest.Token}
	for _, apply := range change {
		apply(&config)
	}
	client, err := NewClient(config)
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{onWait: func() {}}
	client.sleep = func(_ context.Context, wait time.Duration) error {
		r.waits = append(r.waits, wait)
		r.onWait()
		return nil
	}
	r.Statuses = NewStatuses(client, log.New(&r.logged))
	return r
}

func (r *rig) send(t *testing.T, statuses ...Status) {
	t.Helper()
	for _, status := range statuses {
		r.Post(status)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var running sync.WaitGroup
	running.Go(func() { r.Run(ctx) })
	err := r.Flush(ctx)
	cancel()
	running.Wait()
	if err != nil {
		t.Fatal(err)
	}
}

func states(server *githubtest.Server) (all []State) {
	for _, status := range server.Statuses(commit) {
		if status.Context == "axsync/acme" {
			all = append(all, State(status.State))
		}
	}
	return all
}

func TestOnlyChangesArePosted(t *testing.T) {
	server := githubtest.New(t)
	r := newRig(t, server)
	r.send(t, status(Pending), status(Failure))
	r.send(t, status(Failure))
	r.send(t, status(Success))
	testbed.Equal(t, states(server), []State{Failure, Success})
	testbed.Equal(t, server.Requests(), []string{get, post, post})
}

func TestARestartRepeatsNothing(t *testing.T) {
	for _, flavour := range []string{"GitHub", "Gitea"} {
		t.Run(flavour, func(t *testing.T) {
			server := githubtest.New(t)
			if flavour == "Gitea" {
				server.ReplyLikeGitea()
			}
			final := status(Success)
			final.Description, final.URL = "a\n\x00b 🚀\xff"+strings.Repeat("é", 200), "https://example.com/1"
			newRig(t, server).send(t, final)
			testbed.Equal(t, server.Statuses(commit)[0].Description, "a b \uFFFD\uFFFD"+strings.Repeat("é", 133)+"…")
			for i := range 120 {
				server.AddStatus(commit, githubtest.Status{State: "success", Context: strconv.Itoa(i)})
			}
			final.Context = "AXSYNC/acme"
			newRig(t, server).send(t, final)
			testbed.Equal(t, len(server.Statuses(commit)), 121)
		})
	}
}

func TestFailuresAreRetriedAndPostOnce(t *testing.T) {
	for name, fault := range map[string]githubtest.Fault{
		"a lost request":                 {Method: post},
		"a lost reply":                   {Method: post, TakesEffect: true},
		"a 502 after the write was made": {Method: post, Code: 502, TakesEffect: true},
		"a 500 on the read":              {Method: get, Code: 500},
	} {
		t.Run(name, func(t *testing.T) {
			server := githubtest.New(t)
			server.Fail(fault)
			r := newRig(t, server)
			r.send(t, status(Success))
			testbed.Equal(t, states(server), []State{Success})
			testbed.Equal(t, len(r.waits), 1)
		})
	}
}

func TestEndlessServerErrorsBackOffAndEnd(t *testing.T) {
	server := githubtest.New(t)
	for range giveUpAfter {
		server.Fail(githubtest.Fault{Method: post, Code: 500})
	}
	r := newRig(t, server)
	r.send(t, status(Success))
	testbed.Equal(t, states(server), nil)
	testbed.Equal(t, r.waits[0] < 2*time.Second && r.waits[len(r.waits)-1] > 2*time.Minute, true)
	testbed.Equal(t, strings.Count(r.logged.String(), "gave up"), 1)
}

func TestRateLimitsAreObeyed(t *testing.T) {
	retryAfter := map[string]string{"Retry-After": "120"}
	// The server's clock is years behind ours.
	reset := map[string]string{"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1000000600", "Date": time.Unix(1e9, 0).UTC().Format(http.TimeFormat)}
	for name, test := range map[string]struct {
		fault   githubtest.Fault
		minutes []int
	}{
		"403 with Retry-After": {githubtest.Fault{Code: 403, Header: retryAfter}, []int{2, 2}},
		"429 with Retry-After": {githubtest.Fault{Code: 429, Header: retryAfter}, []int{2, 2}},
		"403 with a reset":     {githubtest.Fault{Code: 403, Header: reset}, []int{10, 10}},
		"429 with a reset":     {githubtest.Fault{Code: 429, Header: reset}, []int{10, 10}},
		"403 with no time":     {githubtest.Fault{Code: 403, Message: "You have exceeded a secondary rate limit"}, []int{1, 2}},
		"429 with no time":     {githubtest.Fault{Code: 429}, []int{1, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			server := githubtest.New(t)
			test.fault.Method = post
			server.Fail(test.fault, test.fault)
			r := newRig(t, server)
			r.onWait = func() { r.Post(status(Success)) }
			r.send(t, status(Pending))
			testbed.Equal(t, states(server), []State{Success})
			var minutes []int
			for _, wait := range r.waits {
				minutes = append(minutes, int(wait.Round(time.Minute).Minutes()))
			}
			testbed.Equal(t, minutes, test.minutes)
		})
	}
}

func TestPermanentErrorsAreLoggedOnce(t *testing.T) {
	t.Run("401", func(t *testing.T) {
		testRefusal(t, githubtest.New(t), "replace it", func(c *Config) { c.Token = "githubtest-token-2" })
	})
	t.Run("404", func(t *testing.T) {
		testRefusal(t, githubtest.New(t), "repository's name", func(c *Config) { c.Repo = "acme/other" })
	})
	for code, fix := range map[int]string{403: "write access", 422: "was pushed", 301: "current name"} {
		t.Run(strconv.Itoa(code), func(t *testing.T) {
			server := githubtest.New(t)
			location := map[string]string{"Location": "/repos/acme/fleet/commits/" + commit + "/status"}
			fault := githubtest.Fault{Method: post, Code: code, Message: "no " + githubtest.Token, Header: location}
			server.Fail(fault, fault)
			testRefusal(t, server, fix)
		})
	}
}

func testRefusal(t *testing.T, server *githubtest.Server, fix string, change ...func(*Config)) {
	r := newRig(t, server, change...)
	r.send(t, status(Pending))
	r.send(t, status(Success))
	requests := server.Requests()
	r.send(t, status(Success))
	testbed.Equal(t, server.Requests(), requests)
	testbed.Equal(t, states(server), nil)
	testbed.Equal(t, strings.Count(r.logged.String(), fix), 1)
	testbed.Equal(t, strings.Contains(r.logged.String(), githubtest.Token), false)
}

func TestRedirectsStayOnTheServer(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	defer other.Close()
	server := githubtest.New(t)
	redirect := func(to string) githubtest.Fault {
		return githubtest.Fault{Method: post, Code: 307, Header: map[string]string{"Location": to}}
	}
	server.Fail(redirect(other.URL), redirect("/repos/acme/fleet/statuses/"+commit))
	r := newRig(t, server)
	r.send(t, status(Pending))
	r.send(t, status(Success))
	testbed.Equal(t, states(server), []State{Success})
}

func TestMemoryIsBounded(t *testing.T) {
	r := newRig(t, githubtest.New(t))
	for i := range maxQueued + maxRemembered + 10 {
		next := Status{Commit: hash(i), State: Success}
		r.Post(next)
		r.commit(next.key())
	}
	testbed.Equal(t, len(r.queue.waiting), maxQueued)
	testbed.Equal(t, len(r.commits) <= maxQueued+maxRemembered, true)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	testbed.Equal(t, errors.Is(r.Flush(ctx), context.Canceled), true)
}

func TestConfig(t *testing.T) {
	for api, want := range map[string]string{"": "https://api.github.com/", "https://git.example.com/api/v1": "https://git.example.com/api/v1/"} {
		testbed.Equal(t, newRig(t, &githubtest.Server{URL: api}).client.api.BaseURL.String(), want)
	}
	for _, config := range []Config{
		{Repo: "https://u:hunter2@example.com/a/b", Token: "t"},
		{Repo: "a/b", API: "https://u:hunter2@example.com", Token: "t"},
		{Repo: "a/b", API: "example.com", Token: "t"},
		{Repo: "a/b", Token: "hunter2\nx"},
		{Repo: "a/b"},
	} {
		if _, err := NewClient(config); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: got %v", config, err)
		}
	}
}
