package review

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/charmbracelet/log"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/internal/reconciler/github"
	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/sync"
)

// Config describes the loop that a Service reports for.
type Config struct {
	Client *github.Client
	// Followed is the loop's source, and Git opened it.
	Followed *source.Git
	Git      source.GitOptions

	// Links is nil when the loop has no public page.
	Links Links

	// These are the loop's.
	Target     sync.Target
	Path       string
	Options    manifest.Options
	Identify   func(manifest.Settings) (plan.Identity, error)
	AllowPrune bool
	Interval   time.Duration
	Log        *log.Logger
}

// Service keeps GitHub in step with a loop, from goroutines of its own, while that loop leads.
type Service struct {
	config Config
	// leadership is nil on a standby.
	leadership atomic.Pointer[leadership]
	begun      chan struct{}
}

// NewService returns a Service that sends nothing until Run is called.
func NewService(config Config) *Service {
	return &Service{config: config, begun: make(chan struct{}, 1)}
}

// Report is called by the loop, and never blocks. Only a leader reports, so that begins a leadership.
func (s *Service) Report(r sync.Report) {
	if r.Commit == "" {
		return
	}
	t := s.leadership.Load()
	if t == nil || t.ctx.Err() != nil {
		t = newLeadership(s.config, r.Leads)
		s.leadership.Store(t)
		parallel.Wake(s.begun)
	}
	t.report(r)
}

// Lead says whether this replica speaks for the fleet. One that gives the lead up must call it
// before it releases the lease, and may wait a few seconds for its last statuses.
func (s *Service) Lead(leading bool) {
	if leading {
		return
	}
	if t := s.leadership.Load(); t != nil {
		t.end()
		s.leadership.Store(nil)
	}
}

// Hint says that a pull request may have changed.
func (s *Service) Hint() {
	if t := s.leadership.Load(); t != nil {
		parallel.Wake(t.wakePulls)
	}
}

// Run works through one leadership after another, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.begun:
		}
		if t := s.leadership.Load(); t != nil {
			stop := context.AfterFunc(ctx, t.end)
			t.run()
			stop()
		}
	}
}
