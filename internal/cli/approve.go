package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/sync"
)

func (a *app) approveCommand() *cobra.Command {
	var yes, list bool
	command := &cobra.Command{
		Use:   "approve [ID...]",
		Short: "Approve the exact change that a rule or the prune guard defers",
		Long: "Approve the change with this ID, which the plan and the commit status give, and show its hosts,\n" +
			"credentials and tasks. With no ID, show what waits; if that is one change, ask. The loop, or\n" +
			"the next apply, then carries it out.",
		Example: "  axsync approve --local --list\n  axsync approve 5fhk2mzq7cwxa3nd --local",
		RunE: a.connected(func(ctx context.Context, target sync.Target, ids []string) error {
			return a.approve(ctx, target, ids, yes, list)
		}),
	}
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	command.Flags().BoolVar(&list, "list", false, "only show the changes that wait")
	return a.withTarget(command)
}

func (a *app) approve(ctx context.Context, target sync.Target, ids []string, yes, list bool) error {
	fleet, err := a.oneFleet(ctx, target)
	if err != nil {
		return err
	}
	head, err := target.State.Head(ctx, fleet.Owner())
	if err != nil {
		return err
	}
	waiting := head.Approvals.Waiting()
	switch {
	case list:
		return a.print(listOf(waiting), func(terminal *report.Terminal) { showApprovals(terminal, waiting) })
	case len(ids) == 0:
		if ids, err = a.chooseApproval(ctx, waiting, yes); err != nil {
			return err
		}
	}
	for _, id := range ids {
		if known := head.Approvals.Find(id); known == nil {
			return fmt.Errorf("no change with the ID %q waits in fleet %s; check --env, and see `axsync approve --list`. "+
				"A change waits once the loop or `axsync apply` has come to it", id, fleet.Owner())
		} else if known.By != "" {
			return fmt.Errorf("the change %s is approved already, by %s", id, known.By)
		}
	}
	var given state.Approvals
	lock := a.lock("approve", defaultLockTimeout)
	if err := fleet.Locked(ctx, lock, func(writer *apply.Applier) error {
		for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
			approval, err := sync.Approve(ctx, writer, id, lock.Holder)
			if err != nil {
				return err
			}
			given = append(given, approval)
		}
		return nil
	}); err != nil {
		return err
	}
	result := struct {
		Fleet     state.Owner     `json:"fleet"`
		Summary   string          `json:"summary"`
		Approvals state.Approvals `json:"approvals"`
	}{fleet.Owner(), given[0].Text(), given}
	return a.print(result, func(terminal *report.Terminal) { showApprovals(terminal, given) })
}

// chooseApproval never lets one yes stand for several changes.
func (a *app) chooseApproval(ctx context.Context, waiting state.Approvals, yes bool) (ids []string, err error) {
	if len(waiting) == 0 {
		return nil, errors.New("no change waits for an approval")
	}
	if len(waiting) > 1 || !yes {
		showApprovals(a.terminal(a.stderr), waiting)
	}
	if len(waiting) > 1 {
		return nil, fmt.Errorf("%d changes wait; give the ID of each that you approve", len(waiting))
	}
	if !yes {
		err = a.confirm(ctx, "Approve it?")
	}
	return []string{waiting[0].ID}, err
}

func showApprovals(terminal *report.Terminal, approvals state.Approvals) {
	if len(approvals) == 0 {
		terminal.Verdict("No change waits for an approval.")
	}
	for _, approval := range approvals {
		terminal.Approval(approval)
	}
}
