package review

import (
	"context"
	"errors"
	"slices"

	"github.com/axsync/axsync/internal/reconciler/github"
	"github.com/axsync/axsync/internal/reconciler/report"
)

// maxLandedCommits bounds the look-ups for the pull requests of one landing.
const maxLandedCommits = 30

// results is the job that reports what the loop has done.
type results struct {
	*leadership
	told map[string]told
	// drift is the text that the issue was last given, and issue its URL.
	drift, issue string
}

// told is what GitHub has heard of a landing.
type told struct {
	version, closings int
	pulls             []github.Pull
	shared            bool
}

func (r *results) round(ctx context.Context) error {
	fleet := r.current()
	publisher := Publisher{r.config.Client, fleet.Identity}
	return errors.Join(r.tellDrift(ctx, publisher, fleet), r.tellOutcomes(ctx, publisher, fleet))
}

func (r *results) tellDrift(ctx context.Context, publisher Publisher, fleet fleetState) (err error) {
	if fleet.driftAt == "" {
		return nil
	}
	if text := report.DriftMarkdown(fleet.Identity, fleet.drift, github.MaxBody); text != r.drift {
		if r.issue, err = publisher.Drift(ctx, fleet.drift); err == nil {
			r.drift = text
		}
	}
	status := publisher.DriftStatus(fleet.driftAt, fleet.drift)
	switch {
	case len(fleet.drift) > 0:
		status.URL = r.issue
	case fleet.healedAt == fleet.driftAt:
		status.Description = "drift was healed; see `axsync history`"
	default:
		status.OnlyReplaces = true
	}
	r.statuses.Post(status)
	return err
}

func (r *results) tellOutcomes(ctx context.Context, publisher Publisher, fleet fleetState) error {
	var failures []error
	known := map[string]told{}
	for _, l := range r.pendingLandings() {
		last := r.told[l.Commit]
		// GitHub may call a pull request merged only some time after its commit has arrived.
		if l.version != last.version || fleet.closings != last.closings {
			if now, err := r.tell(ctx, publisher, l, last, fleet.closings); err != nil {
				failures = append(failures, err)
			} else {
				last = now
			}
		}
		known[l.Commit] = last
	}
	r.told = known
	return errors.Join(failures...)
}

// pendingLandings forgets those that have been told and can change no more, and copies the rest.
func (r *results) pendingLandings() (pending []landing) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	f := &r.fleet
	f.landings = slices.DeleteFunc(f.landings, func(l *landing) bool {
		return r.told[l.Commit].version == l.version && !l.isOpen() && l.Commit != f.good && l.Commit != r.config.Followed.Tip()
	})
	for _, l := range f.landings {
		pending = append(pending, *l)
	}
	return pending
}

func (r *results) tell(ctx context.Context, publisher Publisher, l landing, last told, closings int) (told, error) {
	now := told{l.version, closings, last.pulls, last.shared}
	if last.version == 0 || last.closings != closings {
		commits, base := r.config.Followed.Repository().Line(l.since, l.Commit, maxLandedCommits)
		// Without a line back to the commit before, only the tip is known to be new.
		if l.since == "" || base != l.since || len(commits) == 0 {
			commits = []string{l.Commit}
		}
		now.pulls = nil
		for _, commit := range commits {
			pull, err := r.config.Client.MergedAs(ctx, commit)
			if err != nil {
				return now, err
			} else if pull != nil {
				now.pulls = append(now.pulls, *pull)
			}
		}
		now.shared = len(now.pulls) > 1 || len(now.pulls) == 1 && now.pulls[0].MergeCommit != l.Commit
	}
	l.Shared = l.Shared || now.shared
	for _, pull := range now.pulls {
		// A merge that the loop never saw as the tip gets its status here.
		if pull.MergeCommit != l.Commit {
			status := publisher.SyncStatus(l.Outcome)
			status.Commit = pull.MergeCommit
			r.postOutcome(status)
		}
		if err := publisher.Outcome(ctx, pull, l.Outcome); err != nil {
			return now, err
		}
	}
	return now, nil
}
