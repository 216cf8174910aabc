package review

import (
	"context"
	"errors"
	stdsync "sync"
	"time"

	"github.com/axsync/axsync/internal/reconciler/github"
)

const flushTimeout = 5 * time.Second

// leadership is one unbroken time as the leader. All that is known of GitHub lives here and ends
// with it, since another leader may write in between.
type leadership struct {
	config   Config
	statuses *github.Statuses
	leads    func() error
	// ctx ends with the lead.
	ctx    context.Context
	cancel context.CancelFunc
	// Each job waits for its own signal, so that a long round of plans delays no outcome.
	wakePulls, wakeResults chan struct{}

	mutex stdsync.Mutex
	fleet fleetState
	shown []Open
}

func newLeadership(config Config, leads func() error) *leadership {
	t := &leadership{
		config: config, statuses: github.NewStatuses(config.Client, config.Log), leads: leads,
		wakePulls: make(chan struct{}, 1), wakeResults: make(chan struct{}, 1),
	}
	t.ctx, t.cancel = github.While(context.Background(), leads)
	return t
}

func (t *leadership) run() {
	pulls, results := newPulls(t), &results{leadership: t}
	defer pulls.planner.close()
	var jobs stdsync.WaitGroup
	jobs.Go(func() { t.statuses.Run(t.ctx) })
	jobs.Go(func() { t.repeat(t.ctx, "cannot review pull requests", t.wakePulls, pulls.round) })
	jobs.Go(func() { t.repeat(t.ctx, "cannot report an outcome or drift to GitHub", t.wakeResults, results.round) })
	jobs.Wait()
}

// end gives the last statuses a few seconds, unless they could overwrite a new leader's.
func (t *leadership) end() {
	defer t.cancel()
	if t.leads() != nil {
		return
	}
	bounded, cancel := context.WithTimeout(t.ctx, flushTimeout)
	defer cancel()
	if err := t.statuses.Flush(bounded); err != nil {
		t.config.Log.Warn("a commit status was not sent; the next start sends it")
	}
}

// repeat runs a job at each signal and interval, and less often while it fails.
func (t *leadership) repeat(ctx context.Context, failure string, wake chan struct{}, job func(context.Context) error) {
	retry, logged := github.NewBackOff(), ""
	for {
		err := job(ctx)
		if ctx.Err() != nil {
			return
		}
		pause, signals := t.config.Interval, wake
		if err == nil {
			retry.Reset()
			logged = ""
		} else {
			pause, signals = retry.NextBackOff(), nil
			t.logOnce(&logged, failure, err)
		}
		select {
		case <-ctx.Done():
			return
		case <-signals:
		case <-time.After(pause):
		}
	}
}

// logOnce keeps a lasting failure from filling the log.
func (t *leadership) logOnce(logged *string, message string, err error, details ...any) {
	if *logged == err.Error() || errors.Is(err, context.Canceled) {
		return
	}
	*logged, details = err.Error(), append(details, "error", err)
	if fix := github.Fix(err); fix != "" {
		details = append(details, "fix", fix)
	}
	t.config.Log.Warn(message, details...)
}
