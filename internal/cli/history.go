package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/sync"
)

type historyOptions struct {
	limit             uint
	host, task, since string
}

func (a *app) historyCommand() *cobra.Command {
	var options historyOptions
	command := &cobra.Command{
		Use:   "history",
		Short: "List who changed what, newest first",
		Long: "List applies, approvals, blocks and quarantines, newest first. With --host or --task, show each grant\n" +
			"and revocation with the commit that made it, its author, its pull request and who approved it.",
		Example: "  axsync history --local\n  axsync history --local --host pypi.org --since 7d\n  axsync history --local --task triage -o json",
		Args:    cobra.MatchAll(cobra.NoArgs, refuseEmpty("host", "task", "since")),
	}
	command.RunE = a.connected(func(ctx context.Context, target sync.Target, _ []string) error {
		query, err := options.query(a.fleet.atespace)
		if err != nil {
			return err
		}
		// A question is answered in full.
		if !command.Flags().Changed("limit") && options.host+options.task+options.since != "" {
			options.limit = state.MaxHistory
		}
		return a.history(ctx, target.State, query, int(min(options.limit, state.MaxHistory)))
	})
	command.Flags().UintVar(&options.limit, "limit", 20, "how many entries to show; with --host, --task or --since, all unless this is given")
	command.Flags().StringVar(&options.host, "host", "", "only grants and revocations that cover this `HOST[:PORT]`, or lie under this wildcard")
	command.Flags().StringVar(&options.task, "task", "", "only what happened to the task of this `name`, or ATESPACE/NAME")
	command.Flags().StringVar(&options.since, "since", "", "only entries after this `time`: "+sinceUsage)
	return a.withTarget(command)
}

func (o historyOptions) query(atespace string) (query state.Query, err error) {
	query.Task, query.Atespace = o.task, atespace
	if own, name, hasAtespace := strings.Cut(o.task, "/"); hasAtespace {
		query.Task, query.Atespace = name, own
	}
	if o.host != "" {
		endpoint, err := egress.ParseEndpoint(o.host)
		if err != nil {
			return query, fmt.Errorf("--host: %w", err)
		}
		query.Host = &endpoint
	}
	if o.since != "" {
		query.Since, err = parseSince(o.since)
	}
	return query, err
}

func parseSince(text string) (time.Time, error) {
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		return time.Now().AddDate(0, 0, -int(days)), nil
	}
	if age, err := time.ParseDuration(text); err == nil && age >= 0 {
		return time.Now().Add(-age), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, time.DateOnly} {
		if moment, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return moment, nil
		}
	}
	return time.Time{}, fmt.Errorf("--since: %q is no age or time; write 7d, 90m or 2030-06-01", text)
}

func (a *app) history(ctx context.Context, store state.Store, query state.Query, limit int) error {
	owners, err := a.owners(ctx, store)
	if err != nil {
		return err
	}
	var entries []report.Entry
	for _, owner := range owners {
		applies, oldest, err := query.Search(ctx, store, owner, limit)
		if err != nil {
			return err
		}
		if !oldest.IsZero() {
			a.say("Warning: fleet %s keeps %d entries, so nothing before %s is known.", owner, state.MaxHistory, oldest.Local().Format(time.DateTime))
		}
		for _, entry := range applies {
			entries = append(entries, report.Entry{Fleet: owner, Apply: entry})
		}
	}
	slices.SortStableFunc(entries, func(a, b report.Entry) int { return b.Time.Compare(a.Time) })
	entries = entries[:min(len(entries), limit)]
	switch {
	case len(entries) > 0 || a.output.isData():
	case query.AsksForChanges() || !query.Since.IsZero():
		a.say("Nothing in the history matches.")
	default:
		a.say("Nothing has been applied yet.")
	}
	if query.AsksForChanges() {
		return a.print(listOf(entries), func(terminal *report.Terminal) { terminal.Audit(entries) })
	}
	return a.print(listOf(entries), func(terminal *report.Terminal) { terminal.History(entries) })
}
