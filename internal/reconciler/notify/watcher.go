package notify

import (
	"context"
	"fmt"
	"slices"

	"github.com/charmbracelet/log"

	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/sync"
)

const maxQueued = 100

// Watcher turns a loop's reports into events, one for each thing that is new.
type Watcher struct {
	webhook *Webhook
	holder  string
	logger  *log.Logger
	queue   chan Event

	// These are what was last announced, and are empty while all is well.
	failure, drift string
	// invalid is the rejected tip. While there is one, passes speak of the good commit.
	invalid, good string
	// outages are those that were announced. Only Outages uses them.
	outages []sync.Outage
}

// NewWatcher returns a Watcher that sends nothing until Run is called. Holder names the loop.
func NewWatcher(webhook *Webhook, holder string, logger *log.Logger) *Watcher {
	return &Watcher{webhook: webhook, holder: holder, logger: logger, queue: make(chan Event, maxQueued)}
}

// Report is called by the loop, and never blocks.
func (w *Watcher) Report(r sync.Report) {
	w.noteFailure(r)
	if len(r.FailedRuns) > 0 {
		w.post(failedRunsEvent(r))
	}
	if r.Result == nil || r.Stage == sync.Unavailable {
		return
	}
	if healed := report.Drifted(r.Result.Done()); len(healed) > 0 {
		w.post(DriftEvent(Healed, r.Identity, r.Commit, healed))
	}
	event, drift := NewEvent(DriftGone, r.Identity, r.Commit, "no task differs"), ""
	if len(r.Drift) > 0 {
		event = DriftEvent(Drift, r.Identity, r.Commit, r.Drift)
		drift = fmt.Sprint(event.Message, event.Tasks)
	}
	if drift != w.drift {
		w.drift = drift
		w.post(event)
	}
}

// Outages is called by the loop, and never blocks. Each replica speaks of its own, since
// nobody leads while the state store is away.
func (w *Watcher) Outages(current []sync.Outage) {
	announce := func(kind Kind, outages, known []sync.Outage, text func(sync.Outage) string) {
		for _, outage := range outages {
			if !slices.ContainsFunc(known, func(other sync.Outage) bool { return other.Duty == outage.Duty }) {
				event := NewEvent(kind, outage.Identity, "", w.holder+" "+text(outage))
				event.Duty, event.Since = outage.Duty, outage.Since.UTC()
				w.post(event)
			}
		}
	}
	announce(Outage, current, w.outages, sync.Outage.String)
	announce(OutageOver, w.outages, current, func(outage sync.Outage) string { return "can " + outage.Duty.Text() + " again" })
	w.outages = current
}

func (w *Watcher) noteFailure(r sync.Report) {
	if r.Stage == sync.Invalid {
		w.invalid = r.Commit
	} else if r.Commit != w.good {
		// A loop that starts on a broken tip falls back to an older commit, which is no recovery.
		if w.good != "" {
			w.invalid = ""
		}
		w.good = r.Commit
	}
	switch {
	case r.Stage == sync.Applying:
	case r.Stage != sync.Synced && r.Message != w.failure:
		w.failure = r.Message
		w.post(NewEvent(Failed, r.Identity, r.Commit, r.Message))
	case r.Stage == sync.Synced && w.failure != "" && w.invalid == "" && r.Commit != "":
		w.failure = ""
		w.post(NewEvent(Recovered, r.Identity, r.Commit, r.Message))
	}
}

func (w *Watcher) post(event Event) {
	select {
	case w.queue <- event:
	default:
		w.logger.Warn("too many notifications are waiting; dropped one", "event", event.Kind)
	}
}

// Run sends events until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-w.queue:
			if err := w.webhook.Send(ctx, event); err != nil && ctx.Err() == nil {
				w.logger.Error("a notification was not sent", "event", event.Kind, "error", err)
			}
		}
	}
}
