package review

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	stdsync "sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/charmbracelet/log"

	"github.com/axsync/axsync/internal/reconciler/github"
	"github.com/axsync/axsync/internal/reconciler/github/githubtest"
	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/sync"
)

// replica is a running Service, with a lease that a test can take away.
type replica struct {
	*Service
	commit  string
	expired atomic.Bool
}

func newReplica(t *testing.T, server *githubtest.Server) *replica {
	t.Helper()
	repo := testbed.NewRepo(t)
	repo.Write("README.md", "Words\n")
	commit, options := repo.Commit("Start"), source.GitOptions{URL: repo.Dir}
	client, clientErr := github.NewClient(github.Config{Repo: githubtest.Repo, API: server.URL, Token: githubtest.Token})
	git, gitErr := source.OpenGit(options)
	if err := errors.Join(clientErr, gitErr); err != nil {
		t.Fatal(err)
	}
	if _, _, err := git.Poll(t.Context()); err != nil {
		t.Fatal(err)
	}
	r := &replica{commit: commit, Service: NewService(Config{Client: client, Followed: git, Git: options, Interval: time.Hour, Log: log.New(io.Discard)})}
	ctx, cancel := context.WithCancel(context.Background())
	var running stdsync.WaitGroup
	running.Go(func() { r.Run(ctx) })
	t.Cleanup(func() {
		cancel()
		running.Wait()
		_ = git.Close()
	})
	return r
}

func (r *replica) report(stage sync.Stage) {
	r.Report(sync.Report{Identity: plan.Identity{Fleet: "acme"}, Commit: r.commit, Stage: stage, Leads: func() error {
		if r.expired.Load() {
			return errors.New("the lease has expired")
		}
		return nil
	}})
}

func awaitStates(t *testing.T, server *githubtest.Server, commit, want string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		var states []string
		for _, status := range server.Statuses(commit) {
			states = append(states, status.State)
		}
		if got := strings.Join(states, " "); got != want {
			return fmt.Errorf("the statuses are %q, want %q", got, want)
		}
		return nil
	})
}

func TestAReplicaWhoseLeaseExpiresDropsItsQueuedStatuses(t *testing.T) {
	server := githubtest.New(t)
	server.Fail(githubtest.Fault{Method: http.MethodPost, Code: http.StatusTooManyRequests, Header: map[string]string{"Retry-After": "2"}})
	r := newReplica(t, server)
	r.report(sync.Applying)
	testbed.Eventually(t, func() error {
		if !strings.Contains(fmt.Sprint(server.Requests()), http.MethodPost) {
			return errors.New("no status was tried")
		}
		return nil
	})
	// The loop is busy, and has not noticed.
	r.expired.Store(true)
	testbed.Eventually(t, func() error {
		if r.leadership.Load().ctx.Err() == nil {
			return errors.New("the leadership goes on")
		}
		return nil
	})
	awaitStates(t, server, r.commit, "")
}

func TestAReplicaThatLeadsAgainCorrectsWhatAnotherWrote(t *testing.T) {
	server := githubtest.New(t)
	r := newReplica(t, server)
	r.report(sync.Synced)
	r.Lead(false)
	if sent := len(server.Statuses(r.commit)); sent != 1 {
		t.Fatalf("a leader that resigned had sent %d statuses", sent)
	}
	server.AddStatus(r.commit, githubtest.Status{Context: "axsync/acme", State: "failure"})
	r.Lead(true)
	r.report(sync.Synced)
	awaitStates(t, server, r.commit, "success failure success")
}
