package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/sync"
)

// oneFleet is the fleet that a command about a whole fleet means.
func (a *app) oneFleet(ctx context.Context, target sync.Target) (*sync.Reconciler, error) {
	owners, err := a.owners(ctx, target.State)
	switch {
	case err != nil:
		return nil, err
	case len(owners) == 0:
		return nil, errors.New("no such fleet has been applied yet")
	case len(owners) > 1:
		return nil, fmt.Errorf("there are several fleets, %v; choose with --fleet and --env", owners)
	}
	return &sync.Reconciler{Target: target, Identity: plan.IdentityOf(owners[0])}, nil
}

// amend changes a fleet's head, and tells the history and the user.
func (a *app) amend(ctx context.Context, fleet *sync.Reconciler, command, summary string, edit func(head *state.Head, by string)) error {
	lock := a.lock(command, defaultLockTimeout)
	if err := fleet.Locked(ctx, lock, func(applier *apply.Applier) error {
		return applier.Amend(ctx, lock.Holder, summary, func(head *state.Head) { edit(head, lock.Holder) })
	}); err != nil {
		return err
	}
	data := map[string]string{"fleet": string(fleet.Owner()), "summary": summary}
	return a.print(data, func(terminal *report.Terminal) {
		terminal.Verdict(fmt.Sprintf("Fleet %s: %s.", fleet.Owner(), summary))
	})
}
