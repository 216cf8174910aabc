package review

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/sync"
)

// snapshot is enough of a plan to tell later where another differs.
type snapshot struct {
	Digest  string `json:"digest"`
	Summary string `json:"summary"`
	// Changes has "action digest" for each object, unless they were too many to keep.
	Changes map[string]string `json:"changes,omitempty"`
}

func snapshotOf(changes []*plan.Change) *snapshot {
	s := &snapshot{Summary: plan.Summary(changes), Changes: make(map[string]string, len(changes))}
	for _, change := range changes {
		hash := sha256.New()
		fmt.Fprintf(hash, "%q", change.Egress.Change)
		for _, field := range change.Fields {
			// A note is left out: an offline plan cannot know the digest that it names.
			fmt.Fprintf(hash, "%q%q%q%q", field.Path, field.Edit, field.Before, field.After)
		}
		s.Changes[change.String()] = fmt.Sprintf("%s %.6x", change.Action, hash.Sum(nil))
	}
	s.Digest = fmt.Sprintf("%.12x", sha256.Sum256(fmt.Append(nil, s.Changes)))
	return s
}

// Outcome is what became of a commit on the fleet's branch.
type Outcome struct {
	Commit  string
	Stage   sync.Stage
	Message string
	// Changes are those from Git that were tried.
	Changes []*plan.Change
	// Shared says that other merges or commits were applied in the same pass.
	Shared bool
	// Deferred says that some changes wait for an approval, or for the end of a freeze.
	Deferred bool
	// OthersWait says that none of those is this commit's. Dropped says that a later commit took back
	// what waited of it.
	OthersWait, Dropped bool
}

var headlines = map[sync.Stage]string{
	sync.Applying: "⏳ Merged, and being applied", sync.Synced: "✅ Merged and applied",
	sync.Invalid: "❌ Merged, and not applied", sync.Incomplete: "❌ Merged, and not fully applied", sync.Unavailable: "❌ Merged, and not applied yet",
}

const (
	comparisonStart = "\n- **Compared with the plan"
	outcomeEnd      = "\n\n---"
	maxDifferences  = 8
)

// with returns the comment as it reads after the outcome, for a pull request that was merged at head.
func (c comment) with(outcome Outcome, identity plan.Identity, head string) comment {
	headline := headlines[outcome.Stage]
	switch {
	case outcome.Dropped:
		headline = "↩️ Merged, and never applied"
	case outcome.OthersWait:
		headline, outcome.Message = headlines[sync.Synced], "an earlier change waits: "+outcome.Message
	case outcome.Deferred:
		headline = "✋ Merged, and deferred"
	}
	text := fmt.Sprintf("### %s · %s", headline, report.Code(string(identity.Owner())))
	text += fmt.Sprintf("\n- **At %.7s:** %s", outcome.Commit, report.Code(outcome.Message))
	_, earlier, compared := strings.Cut(strings.TrimSuffix(c.outcome, outcomeEnd), comparisonStart)
	switch {
	case outcome.Dropped:
	case compared && c.Applied == outcome.Commit && len(outcome.Changes) == 0:
		// After a restart, only the comment knows what was done.
		text += comparisonStart + earlier
	case len(outcome.Changes) > 0 && (!outcome.Deferred || outcome.OthersWait) || outcome.Stage == sync.Synced:
		text += comparisonStart + c.compare(outcome, head)
	}
	c.outcome, c.Applied = text+outcomeEnd, outcome.Commit
	return c
}

func (c comment) compare(outcome Outcome, head string) string {
	applied := snapshotOf(outcome.Changes)
	if c.Reviewed == nil {
		return ":** ⚠️ none was posted before the merge. Applied: " + plan.PastSummary(outcome.Changes) + "."
	}
	stale := ""
	if c.Head != head {
		stale = " ⚠️ That plan was for an earlier push than the one that was merged."
	}
	if applied.Digest == c.Reviewed.Digest {
		return " below:** the same, " + plan.PastSummary(outcome.Changes) + "." + stale
	}
	text := fmt.Sprintf(" below:** ⚠️ **not the same.** Planned: %s. Applied: %s.%s", c.Reviewed.Summary, plan.PastSummary(outcome.Changes), stale)
	if outcome.Shared {
		text += " Other commits were applied in the same pass."
	}
	if c.Reviewed.Changes == nil && c.Reviewed.Digest != snapshotOf(nil).Digest {
		return text
	}
	lines := differences(c.Reviewed.Changes, applied.Changes, outcome.Changes)
	for i, line := range lines {
		if i == maxDifferences || len(text)+len(line) > maxOutcome-2<<10 {
			return fmt.Sprintf("%s\n  - and %d more", text, len(lines)-i)
		}
		text += "\n  - " + line
	}
	return text
}

// differences puts first those that grant something.
func differences(reviewed, applied map[string]string, changes []*plan.Change) []string {
	var granting, others []string
	for _, change := range changes {
		name := change.String()
		if reviewed[name] == applied[name] {
			continue
		}
		line := report.Code(name) + " was " + change.Action.Past()
		switch action, _, _ := strings.Cut(reviewed[name], " "); action {
		case "":
			line += ", which was not in the plan"
		case string(change.Action):
			line += " in another way than planned"
		default:
			line += ", where the plan said " + report.Code(action)
		}
		grants := slices.Clone(change.Egress.Added)
		for _, credential := range change.Egress.CredentialsAdded {
			grants = append(grants, "a credential at "+credential.Target)
		}
		if len(grants) > 0 {
			granting = append(granting, line+"; it gained "+report.Code(strings.Join(grants, ", ")))
		} else {
			others = append(others, line)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(reviewed)) {
		if applied[name] == "" {
			others = append(others, report.Code(name)+" was in the plan, and was not changed")
		}
	}
	return append(granting, others...)
}
