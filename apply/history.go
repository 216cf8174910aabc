package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
)

// maxListedChanges is how many changes an entry lists one by one.
const maxListedChanges = 100

// Share is the part of a change that has one origin.
type Share struct {
	// Origin is zero if no commit is known to have made it. Order grows along the branch.
	Origin     state.Origin
	Order      int
	Reach      egress.Change
	ApprovedBy string
	// Reshapes says that the origin changed more than the object's reach.
	Reshapes bool
}

// edited is the action of a share whose restart, creation or removal another entry has.
const edited plan.Action = "edit"

// draft is an entry of the history that is being put together.
type draft struct {
	origin       state.Origin
	order        int
	changes      []*plan.Change
	edits        int
	failed, done []state.AppliedChange
}

// historyEntries gives an entry for each origin of an apply's changes, oldest first.
func historyEntries(p *plan.Plan, result *Result, options Options) []*state.Apply {
	var drafts []*draft
	byOrigin := map[state.Origin]*draft{}
	for _, outcome := range result.Outcomes {
		shares := []Share{{Order: -1, Reach: outcome.Change.Egress.Change}}
		// A revocation by a commit that is not valid is no change that Git wants of the planned one.
		if reach := outcome.Change.Egress; options.Trace != nil && (outcome.Change.Cause != plan.Drift || reach.Revokes() && len(outcome.Change.Drift) == 0) {
			shares = options.Trace(outcome.Step)
		}
		// One restart must not read as several, so it goes to the newest commit that called for it.
		main := max(0, slices.IndexFunc(shares, func(share Share) bool { return share.Reshapes }))
		for i, share := range shares {
			action := outcome.Change.Action
			if i != main && action != plan.Update {
				action = edited
			}
			origin := cmp.Or(share.Origin, state.Origin{Commit: p.Commit, Subject: options.Subject})
			if byOrigin[origin] == nil {
				byOrigin[origin] = &draft{origin: origin, order: share.Order}
				drafts = append(drafts, byOrigin[origin])
			}
			byOrigin[origin].add(p, outcome, share, action)
		}
	}
	slices.SortStableFunc(drafts, func(a, b *draft) int { return cmp.Compare(a.order, b.order) })
	entries := make([]*state.Apply, len(drafts))
	for i, d := range drafts {
		entries[i] = d.entry(p)
		entries[i].Time, entries[i].Seconds, entries[i].By = time.Now().UTC(), result.Elapsed.Seconds(), options.By
	}
	return entries
}

func (d *draft) add(p *plan.Plan, outcome Outcome, share Share, action plan.Action) {
	change, reach := outcome.Change, share.Reach
	applied := state.AppliedChange{
		Key: change.Key, Action: string(action), Cause: string(change.Cause), ApprovedBy: share.ApprovedBy,
		Granted: reach.Added, Revoked: reach.Removed, Weakened: reach.Weakened, Strengthened: reach.Strengthened,
		CredentialsGranted: reach.CredentialsAdded, CredentialsRevoked: reach.CredentialsRemoved,
	}
	if p.FromEvents {
		applied.Action = p.Command
	}
	if outcome.Err != nil {
		applied.Error = outcome.Err.Error()
		d.failed = append(d.failed, applied)
		return
	}
	d.done = append(d.done, applied)
	if action == edited {
		d.edits++
	} else {
		d.changes = append(d.changes, change)
	}
}

func (d *draft) summary() string {
	edits := fmt.Sprint(d.edits, " ", edited.Past())
	switch {
	case d.edits == 0:
		return plan.PastSummary(d.changes)
	case len(d.changes) == 0:
		return edits
	}
	return plan.PastSummary(d.changes) + ", " + edits
}

// CommandSummary is how the history words a command that was given for some tasks: "suspend a, b, c and 7 more".
func CommandSummary(command string, tasks []manifest.Key) string {
	const maxNamed = 3
	var names []string
	for _, key := range tasks[:min(len(tasks), maxNamed)] {
		names = append(names, strings.TrimPrefix(key.FullName(), "default/"))
	}
	summary := command + " " + strings.Join(names, ", ")
	if more := len(tasks) - len(names); more > 0 {
		summary += fmt.Sprintf(" and %d more", more)
	}
	return summary
}

func (d *draft) entry(p *plan.Plan) *state.Apply {
	all := slices.Concat(d.failed, d.done)
	entry := &state.Apply{Origin: d.origin, Summary: d.summary(), Failed: len(d.failed)}
	if p.FromEvents {
		keys := make([]manifest.Key, len(all))
		for i, change := range all {
			keys[i] = change.Key
		}
		entry.Summary = CommandSummary(p.Command, keys)
	}
	entry.Omitted = max(0, len(all)-maxListedChanges)
	entry.Changes = all[:len(all)-entry.Omitted]
	places := map[string]int{}
	for _, change := range all[len(entry.Changes):] {
		name := change.Name
		change.Name = ""
		likeness := fmt.Sprint(change.Key, change.Action, change.Cause, change.ApprovedBy, change.Error,
			change.Granted, change.Revoked, change.Weakened, change.Strengthened, change.CredentialsGranted, change.CredentialsRevoked)
		if _, isKnown := places[likeness]; !isKnown {
			places[likeness], entry.More = len(entry.More), append(entry.More, state.AlikeChanges{AppliedChange: change})
		}
		alike := &entry.More[places[likeness]]
		alike.Names = append(alike.Names, name)
	}
	return entry
}

// record writes all entries but the last, which it returns to go with the apply's records.
func (a *Applier) record(ctx context.Context, entries []*state.Apply) (last *state.Apply, err error) {
	for _, entry := range entries[:len(entries)-1] {
		err = cmp.Or(err, a.write(ctx, state.Batch{Apply: entry}))
	}
	return entries[len(entries)-1], err
}
