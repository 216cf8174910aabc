package sync

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
)

// An environment that others come after keeps its Health in its head, and those read it there.

const (
	// promotionInterval is how often, at most, a loop looks at its own health or at another's.
	promotionInterval = 500 * time.Millisecond
	// soakSteps is how many times a loop records that a soak goes on.
	soakSteps = 30
)

// awaited says why a commit may not be taken yet, or is empty.
func (r *Reconciler) awaited(ctx context.Context, commit string, promotions []manifest.Promotion) (string, error) {
	for _, after := range promotions {
		head, err := r.State.Head(ctx, plan.Identity{Fleet: r.Fleet, Env: after.Environment}.Owner())
		if err != nil {
			return "", err
		}
		switch health, waits := head.Health, "waits for "+after.Environment; {
		case commit == "" || r.History.files != nil && !r.History.isCommitted():
			return waits + ", which can run only what is committed", nil
		case health.Commit == "":
			return waits + ", of which this state store has no run; it needs a loop or `apply --wait`", nil
		case health.Commit != commit:
			return waits + " to run this commit; it is at " + display.ShortCommit(health.Commit), nil
		case health.Trouble != "":
			return waits + ": " + health.Trouble, nil
		case health.Seen.Sub(health.Since) < after.Soak:
			return fmt.Sprintf("%s to stay healthy until %s", waits, health.Since.Add(after.Soak).UTC().Format(time.RFC3339)), nil
		}
	}
	return "", nil
}

// healthOf judges a commit that has been applied as far as it can be. Trouble is what is known to be wrong already.
func (r *Reconciler) healthOf(ctx context.Context, loaded *Loaded, last state.Health, trouble string) (state.Health, error) {
	if trouble != "" {
		return state.Health{Commit: loaded.Commit, Trouble: display.Shorten(trouble, maxReasonBytes)}, nil
	}
	records, err := r.State.Records(ctx, r.Owner())
	if err != nil {
		return last, err
	}
	now := time.Now().UTC()
	next := state.Health{Commit: loaded.Commit, Since: now, Seen: now}
	goesOn := last.Trouble == "" && last.Commit != "" && (last.Commit == loaded.Commit || r.History.differsOnlyBeside(last.Commit, loaded))
	for _, key := range slices.SortedFunc(maps.Keys(records), manifest.Key.Compare) {
		task := records[key].Task
		if task == nil || loaded.Fleet.Tasks.Get(key) == nil {
			continue
		}
		if outcome := task.Outcome; outcome != nil && (!outcome.Ran || outcome.ExitCode != 0) {
			return r.healthOf(ctx, loaded, last, key.FullName()+" "+outcome.Failure())
		}
		goesOn = goesOn && (task.Crash == nil || task.Crash.Time.Before(last.Since))
	}
	if goesOn {
		next.Since = last.Since
	}
	return next, nil
}

// differsOnlyBeside reports whether a revision differs from a commit only in files that are no
// manifests. Else a busy repository would never finish a soak.
func (h *History) differsOnlyBeside(commit string, loaded *Loaded) bool {
	if h.Repository == nil {
		return false
	}
	before, beforeErr := h.Repository.At(commit)
	after, afterErr := h.Repository.At(loaded.Commit)
	if beforeErr != nil || afterErr != nil {
		return false
	}
	step := after.Since(before)
	paths, isKnown := pathsUnder(path.Join(h.Prefix, loaded.Root), step.Changed)
	if step.Whole || !isKnown || slices.ContainsFunc(paths, manifest.IsYAML) {
		return false
	}
	// A manifest may be a link to a file of any name, and a path may stand for a directory.
	reader := trailReader{History: h, desired: h.desired()}
	landed := reader.land(commit, loaded.Commit)
	return len(landed.edits) == 0 && landed.policyBefore == landed.policyAfter
}

// NoteHealth tells the environments that come after this one how an apply and its wait have ended.
func (o *Once) NoteHealth(ctx context.Context, failure error) error {
	if o.Result == nil || len(o.Loaded.Errors) > 0 || !o.Loaded.Fleet.Settings.Promotes || o.Loaded.IsNarrowed() || !o.isCommitted() {
		return nil
	}
	return o.Locked(ctx, o.Lock, func(writer *apply.Applier) error {
		trouble := ""
		if failure != nil || o.Plan.IsRollback || writer.Head().FullyChecked != o.Loaded.Commit {
			// The error may name the target's addresses, and this goes into a commit status.
			trouble = "its last apply did not bring every task to this commit"
		}
		health, err := o.healthOf(ctx, o.Loaded, writer.Head().Health, trouble)
		if err != nil {
			return err
		}
		return writer.Edit(ctx, func(head *state.Head) { head.Health = health })
	})
}

// promoter is the part of the applier that records its environment's health, and waits for another's.
type promoter struct {
	checks schedule
	// stamp and trouble are those of the last look at the records.
	stamp, trouble string
}

// promote is for a loop that has nothing else to do.
func (a *applier) promote(ctx context.Context) {
	began := time.Now()
	err := a.checkAwaited(ctx)
	if err == nil && a.good.Fleet.Settings.Promotes && !a.good.IsNarrowed() {
		err = a.recordHealth(ctx)
	}
	if err != nil && ctx.Err() == nil {
		a.loop.Log.Debug("cannot check the environments' health", "error", err)
	}
	// A large fleet's records take long to read.
	a.promoter.checks.after(err, max(promotionInterval, 10*time.Since(began)), maxOutageDelay)
}

func (a *applier) takesPartInPromotion() bool {
	return a.good.Fleet.Settings.Promotes || a.backlog.refusal(plan.PromotionRule) != nil
}

// checkAwaited has the deferred changes planned again once they wait for something else, or for nothing.
func (a *applier) checkAwaited(ctx context.Context) error {
	known := a.backlog.refusal(plan.PromotionRule)
	if known == nil {
		return nil
	}
	reason, err := a.reconciler.awaited(ctx, a.good.Commit, a.reconciler.promotions)
	if err == nil && reason != known.Message {
		for _, key := range a.backlog.deferred {
			a.keys[key] = true
		}
	}
	return err
}

func (a *applier) recordHealth(ctx context.Context) error {
	head, err := a.loop.Target.State.Head(ctx, a.reconciler.Owner())
	if err != nil || head.Stamp != a.stamp {
		return err
	}
	trouble := ""
	switch report := a.backlog.report(a.good, a.tracker.isStarting()); {
	case report.Stage != Synced:
		trouble = report.Message
	case head.FullyChecked != a.good.Commit:
		trouble = "a task in quarantine has not taken this commit"
	case !a.loop.followsGit() && !a.reconciler.History.isCommitted():
		trouble = "it runs uncommitted edits"
	}
	last, soak := head.Health, a.good.Fleet.Settings.LongestSoak
	isSoaking := last.Trouble == "" && last.Seen.Sub(last.Since) < soak
	isDue := isSoaking && (time.Since(last.Seen) > soak/soakSteps || time.Since(last.Since) >= soak)
	if !isDue && last.Commit == a.good.Commit && head.Stamp == a.promoter.stamp && trouble == a.promoter.trouble {
		return nil
	}
	if isSoaking && last.Seen.Before(a.ledSince) {
		// The time in which no loop watched does not count.
		last.Since = last.Since.Add(time.Since(last.Seen))
	}
	next, err := a.reconciler.healthOf(ctx, a.good, last, trouble)
	if err == nil && (isDue || next.Commit != last.Commit || next.Trouble != last.Trouble || !next.Since.Equal(head.Health.Since)) {
		err = a.writeHealth(ctx, next)
	}
	if err == nil {
		a.promoter.stamp, a.promoter.trouble = a.stamp, trouble
	}
	return err
}

func (a *applier) writeHealth(ctx context.Context, health state.Health) error {
	return a.reconciler.Locked(ctx, Lock{Holder: a.loop.Holder}, func(writer *apply.Applier) error {
		if writer.Head().Stamp != a.stamp {
			return errOvertaken
		}
		err := writer.Edit(ctx, func(head *state.Head) { head.Health = health })
		a.stamp = writer.Head().Stamp
		return err
	})
}
