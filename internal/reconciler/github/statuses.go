package github

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/charmbracelet/log"
)

const (
	// maxRemembered bounds the commits whose status is known. Forgetting one costs a read.
	maxRemembered = 1000
	// giveUpAfter is how many failures of one status, by server errors or rate limits, drop it.
	// Gitea answers 500 for ever to a commit that it does not have.
	giveUpAfter = 30
	// In bulk, GitHub asks for a second between writes.
	bulkSize  = 10
	bulkPause = time.Second
)

// Statuses posts commit statuses in the background, and only those that change something.
type Statuses struct {
	client *Client
	logger *log.Logger
	queue  *statusQueue

	// The rest belongs to Run.
	commits map[statusKey]*commitState
	retry   *backoff.ExponentialBackOff
	// loggedFix keeps one cause from being logged for every commit.
	loggedFix string
}

// commitState is what we know of one context on one commit.
type commitState struct {
	// shown is what GitHub has, or nil if we must ask.
	shown    *Status
	refused  Status
	failures int
}

// NewStatuses returns a queue that sends nothing until Run is called.
func NewStatuses(client *Client, logger *log.Logger) *Statuses {
	return &Statuses{client: client, logger: logger, queue: newStatusQueue(), commits: map[statusKey]*commitState{}, retry: NewBackOff()}
}

// Post queues a status and never blocks. It replaces an unsent one for the same commit and context.
func (s *Statuses) Post(status Status) {
	status.Description = plainLine(status.Description, maxDescription)
	if dropped, overflowed := s.queue.add(status); overflowed {
		s.logger.Warn("too many commit statuses are waiting for GitHub; dropped one", "commit", dropped.Commit)
	}
}

// Flush waits until Run has sent or dropped every status.
func (s *Statuses) Flush(ctx context.Context) error {
	_, emptied := s.queue.progress()
	select {
	case <-emptied:
	case <-ctx.Done():
		if waiting, _ := s.queue.progress(); waiting > 0 {
			return fmt.Errorf("commit statuses not sent to GitHub: %d: %w", waiting, ctx.Err())
		}
	}
	return nil
}

// Run sends statuses until ctx ends. Only one call may run at a time.
func (s *Statuses) Run(ctx context.Context) {
	for ctx.Err() == nil && s.client.waitUntilAllowed(ctx) == nil {
		key, found := s.queue.next()
		if !found {
			select {
			case <-s.queue.added:
			case <-ctx.Done():
			}
			continue
		}
		if pause := s.step(ctx, key); pause > 0 && s.client.sleep(ctx, pause) != nil {
			return
		}
	}
}

// step tries to settle one status, and returns how long to pause.
func (s *Statuses) step(ctx context.Context, key statusKey) time.Duration {
	status, queued := s.queue.newest(key)
	if !queued {
		return 0
	}
	commit := s.commit(key)
	if status == commit.refused {
		s.queue.settle(status)
		return 0
	}
	err := s.send(ctx, commit, status)
	if ctx.Err() != nil {
		return 0
	}
	if failure, failed := errors.AsType[*requestError](err); failed {
		return s.handleFailure(commit, status, failure)
	}
	s.retry.Reset()
	if waiting, _ := s.queue.progress(); waiting >= bulkSize {
		return bulkPause
	}
	return 0
}

func (s *Statuses) commit(key statusKey) *commitState {
	if s.commits[key] == nil {
		if len(s.commits) >= maxQueued+maxRemembered {
			s.forgetSettled()
		}
		s.commits[key] = new(commitState)
	}
	return s.commits[key]
}

func (s *Statuses) forgetSettled() {
	for key := range s.commits {
		if _, queued := s.queue.newest(key); !queued {
			delete(s.commits, key)
		}
	}
}

func (s *Statuses) send(ctx context.Context, commit *commitState, status Status) error {
	if commit.shown == nil {
		shown, err := s.client.currentStatus(ctx, status.key())
		if err != nil {
			return err
		}
		commit.shown = &shown
		if err := s.client.waitUntilAllowed(ctx); err != nil {
			return err
		}
		if newer, queued := s.queue.newest(status.key()); queued {
			status = newer
		}
	}
	shown := commit.shown
	if status.changes(*shown) {
		// A write that fails may still have taken effect.
		commit.shown = nil
		if err := s.client.createStatus(ctx, status); err != nil {
			return err
		}
		shown, s.loggedFix = &status, ""
	}
	*commit = commitState{shown: shown}
	s.queue.settle(status)
	return nil
}

func (s *Statuses) handleFailure(commit *commitState, status Status, failure *requestError) time.Duration {
	logger := s.logger.With("commit", status.Commit, "error", failure)
	// An unreachable server is waited for however long it takes.
	if failure.code != 0 {
		commit.failures++
	}
	switch {
	case failure.fix != "":
		if s.loggedFix != failure.fix {
			s.loggedFix = failure.fix
			logger.Error("GitHub refused a commit status", "fix", failure.fix)
		}
		commit.refused = status
		s.queue.settle(status)
		return 0
	case commit.failures >= giveUpAfter:
		logger.Error("gave up on a commit status", "attempts", commit.failures)
		commit.failures = 0
		s.queue.settle(status)
		return 0
	case failure.limited:
		logger.Warn("GitHub's rate limit delays a commit status")
		return 0
	default:
		pause := s.retry.NextBackOff()
		logger.Warn("could not post a commit status", "retry", pause.Round(time.Second))
		return pause
	}
}
