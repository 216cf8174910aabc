package diff

import (
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/state"
)

// drift lists how the live task differs from its record. A task that a person or idleness
// suspended has not drifted.
func (t *Task) drift(hadDigest string) []string {
	recorded, actor := t.Baseline, t.Actor
	isChanging := recorded.Intent.Kind == state.Change
	if t.IsNew() {
		if recorded.UID == "" || isChanging {
			return nil
		}
		return []string{"its actor was deleted, and its files with it"}
	}
	holds := actor.Holds
	// Substrate knows best how far an unfinished change has brought the policy.
	policyWasEdited := hadDigest != recorded.EgressDigest && !isChanging
	var found []string
	for _, check := range [...]struct {
		drifted bool
		how     string
	}{
		{actor.Template.Name != recorded.Template, "it was moved to another template"},
		{t.TemplateGone, "its template was deleted"},
		{policyWasEdited, "its egress policy was edited"},
		{holds.Recorded().Beyond(recorded.Holds).Any() || recorded.Holds.Beyond(holds).Any(), "its hold was edited"},
		{actor.IsUp() && holds.Any() && !holds.Has(hold.Changing) && !isChanging, "it runs although it is held"},
		{actor.IsBroken() && !holds.Any(), "its sandbox crashed"},
	} {
		if check.drifted {
			found = append(found, check.how)
		}
	}
	return found
}
