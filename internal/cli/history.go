package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/sync"
)

func (a *app) historyCommand() *cobra.Command {
	var limit uint
	command := &cobra.Command{
		Use:     "history",
		Short:   "List past applies, newest first",
		Example: "  axsync history --local\n  axsync history --local --limit 1 -o json",
		Args:    cobra.NoArgs,
		RunE: a.connected(func(ctx context.Context, target sync.Target, _ []string) error {
			return a.history(ctx, target.State, int(min(limit, state.MaxHistory)))
		}),
	}
	command.Flags().UintVar(&limit, "limit", 20, "how many applies to show")
	return a.withTarget(command)
}

func (a *app) history(ctx context.Context, store state.Store, limit int) error {
	owners, err := a.owners(ctx, store)
	if err != nil {
		return err
	}
	var entries []report.Entry
	for _, owner := range owners {
		applies, err := store.History(ctx, owner, limit)
		if err != nil {
			return err
		}
		for _, entry := range applies {
			entries = append(entries, report.Entry{Fleet: owner, Apply: entry})
		}
	}
	slices.SortStableFunc(entries, func(a, b report.Entry) int { return b.Time.Compare(a.Time) })
	entries = entries[:min(len(entries), limit)]
	if len(entries) == 0 && !a.output.isData() {
		a.say("Nothing has been applied yet.")
	}
	return a.print(listOf(entries), func(terminal *report.Terminal) { terminal.History(entries) })
}
