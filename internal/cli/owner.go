package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/sync"
)

func (a *app) reconcilerOf(target sync.Target, owner state.Owner) *sync.Reconciler {
	fleet := &sync.Reconciler{Target: target, Identity: plan.IdentityOf(owner)}
	if a.fleet.atespace != "" {
		fleet.Atespaces = []string{a.fleet.atespace}
	}
	return fleet
}

// oneFleet is the fleet that a command about a whole fleet means. If the state store is away
// or empty, Substrate's templates know their owners.
func (a *app) oneFleet(ctx context.Context, target sync.Target) (*sync.Reconciler, error) {
	owners, err := a.owners(ctx, target.State)
	if len(owners) == 0 {
		live, liveErr := target.Owners(ctx, a.fleet.atespace)
		owners = slices.DeleteFunc(live, func(owner state.Owner) bool { return !a.means(owner) })
		if len(owners) == 0 {
			return nil, cmp.Or(errors.Join(err, liveErr), errors.New("no such fleet has been applied yet; check --fleet and --env, or apply it first"))
		}
	}
	if len(owners) > 1 {
		return nil, fmt.Errorf("there are several fleets, %v; choose with --fleet and --env", owners)
	}
	return a.reconcilerOf(target, owners[0]), nil
}

// amend changes a fleet's head, and tells the history and the user.
func (a *app) amend(ctx context.Context, fleet *sync.Reconciler, command, summary string, edit func(head *state.Head, by string)) error {
	lock := a.lock(command, defaultLockTimeout)
	if err := fleet.Locked(ctx, lock, func(writer *apply.Applier) error {
		return writer.Amend(ctx, lock.Holder, summary, func(head *state.Head) { edit(head, lock.Holder) })
	}); err != nil {
		return err
	}
	return a.printSummary(fleet, summary)
}

func (a *app) printSummary(fleet *sync.Reconciler, summary string) error {
	data := map[string]string{"fleet": string(fleet.Owner()), "summary": summary}
	return a.print(data, func(terminal *report.Terminal) {
		terminal.Verdict(fmt.Sprintf("Fleet %s: %s.", fleet.Owner(), summary))
	})
}

// unlessOnlyUnrecorded turns an order that is in force without being recorded into a warning.
func (a *app) unlessOnlyUnrecorded(err error) error {
	if errors.Is(err, sync.ErrNotRecorded) {
		a.say("Warning: %s.", err)
		return nil
	}
	return err
}
