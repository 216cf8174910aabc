package sync

import (
	"context"
	"errors"
	"fmt"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
)

const maxLoggedLines = 20

// fetch takes in a new revision, if there is one, and notes what it changes.
func (l *Loop) fetch(ctx context.Context) (moved bool, err error) {
	polling, span := tracer.Start(ctx, "fetch")
	revision, moved, err := l.Source.Poll(polling)
	endSpan(span, err)
	if err != nil {
		return false, err
	}
	if !moved {
		l.noticeOtherWriters(ctx)
		return false, nil
	}
	loaded, err := l.Desired.Load(revision)
	if err == nil {
		l.logDiagnostics(loaded)
		err = errors.Join(invalid(loaded.Errors), l.identify(ctx, loaded))
	}
	if err == nil {
		err = l.checkSignature(ctx, loaded)
	}
	if err != nil {
		l.reject(ctx, revision, loaded, err)
		return true, nil
	}

	if l.good == nil && loaded.IsNarrowed() {
		l.Log.Warn("the path is only a part of its fleet, so tasks that leave it are not removed", "root", loaded.Root, "part", loaded.Below)
	}
	// Changed says nothing of settings, nor of a fleet that another loader read.
	if l.good == nil || loaded.Whole || l.rejection != nil || l.settings != loaded.Fleet.Settings {
		l.work.whole = true
	}
	l.good, l.settings, l.work.commit = loaded, loaded.Fleet.Settings, true
	l.rejection = nil
	l.announceLoaded(loaded)
	if l.lead == nil {
		return true, nil // A new leader looks at everything.
	}
	for _, key := range loaded.Changed {
		l.work.keys[key] = true
		delete(l.work.retries, key)
	}
	return true, nil
}

func (l *Loop) announceLoaded(loaded *Loaded) {
	l.sweeper.keep.Store(int64(loaded.Fleet.Settings.PruneKeep))
	if l.Loaded != nil {
		l.Loaded(loaded)
	}
}

func invalid(diagnostics []manifest.Diagnostic) error {
	if len(diagnostics) == 0 {
		return nil
	}
	first := diagnostics[0]
	return errors.New(andMore(fmt.Sprintf("%s:%d: %s", first.File, first.Line, first.Message), len(diagnostics)))
}

// andMore puts the count first, since a commit status is cut at its end.
func andMore(first string, count int) string {
	if count == 1 {
		return first
	}
	return fmt.Sprintf("%d errors, first %s", count, first)
}

// identify learns the fleet's name, even from a revision whose manifests are broken.
// A commit cannot change it: that would orphan these tasks or take over another fleet's.
func (l *Loop) identify(ctx context.Context, loaded *Loaded) error {
	settings, diagnostics := manifest.ReadSettings(loaded.FS)
	if settings.Name == "" && len(diagnostics) > 0 && len(loaded.Errors) > 0 {
		return nil
	}
	identity, err := l.Identify(settings)
	switch {
	case err != nil:
		return err
	case l.reconciler == nil:
		l.reconciler = &Reconciler{Target: l.Target, Identity: identity}
		l.sweeper.owner = identity.Owner()
		l.background.Go(func() {
			l.sweeper.run(ctx, func(err error) { l.logFailure(ctx, "cannot look for drift", err, l.DriftInterval) })
		})
	case identity != l.reconciler.Identity:
		return fmt.Errorf("the fleet's name changed from %s to %s; its tasks would have no owner", l.reconciler.Fleet, identity.Fleet)
	}
	return nil
}

// checkSignature refuses a revision that no listed key signed.
func (l *Loop) checkSignature(ctx context.Context, loaded *Loaded) error {
	var repository *source.Repository
	if git, isGit := l.Source.(*source.Git); isGit {
		repository = git.Repository()
	}
	return l.reconciler.CheckSignature(l.readHead(ctx), loaded, repository)
}

// readHead waits for the store only once, since the recorded policy is remembered after that.
func (l *Loop) readHead(ctx context.Context) state.Head {
	for {
		head, err := l.Target.State.Head(ctx, l.reconciler.Owner())
		if err == nil || l.good != nil {
			return head
		}
		l.logFailure(ctx, "cannot read the state", err, firstDelay)
		if parallel.Pause(ctx, firstDelay) != nil {
			return head
		}
	}
}

func (l *Loop) reject(ctx context.Context, revision source.Revision, loaded *Loaded, cause error) {
	l.Log.Error("invalid revision: nothing of it is applied", "commit", display.ShortCommit(revision.Commit), "error", cause)
	if l.reconciler == nil {
		return
	}
	l.rejection = &Report{Commit: revision.Commit, Stage: Invalid, Message: cause.Error()}
	l.report(*l.rejection)
	if l.good == nil {
		l.good, l.work.whole = l.reload(l.readHead(ctx).Begun), true
	}
}

// reload reads an earlier commit from the history, so that it stays enforced.
func (l *Loop) reload(commit string) *Loaded {
	git, isGit := l.Source.(*source.Git)
	if !isGit || commit == "" {
		return nil
	}
	revision, err := git.Repository().At(commit)
	if err != nil {
		return nil
	}
	desired := Desired{Path: l.Desired.Path, Options: l.Desired.Options}
	loaded, err := desired.Load(revision)
	if err != nil || len(loaded.Errors) > 0 {
		return nil
	}
	l.Log.Info("enforcing the last good commit", "commit", display.ShortCommit(commit))
	l.announceLoaded(loaded)
	return loaded
}

// noticeOtherWriters asks for a look at the whole fleet when the store is not as we left it.
func (l *Loop) noticeOtherWriters(ctx context.Context) {
	if l.good == nil || l.lead == nil {
		return
	}
	if head, err := l.Target.State.Head(ctx, l.reconciler.Owner()); err == nil && head.Stamp != l.work.stamp {
		l.work.whole = true
	}
}

func (l *Loop) logDiagnostics(loaded *Loaded) {
	for _, diagnostic := range loaded.Errors[:min(len(loaded.Errors), maxLoggedLines)] {
		l.Log.Error("manifest", "problem", diagnostic)
	}
	for _, diagnostic := range loaded.Warnings[:min(len(loaded.Warnings), maxLoggedLines)] {
		l.Log.Warn("manifest", "problem", diagnostic)
	}
}
