package report

import (
	"fmt"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/plan"
)

// DriftMarkdown describes tasks that were changed outside Git, in at most limit bytes.
func DriftMarkdown(identity plan.Identity, changes []*plan.Change, limit int) string {
	fleet := Code(string(identity.Owner()))
	if len(changes) == 0 {
		return "### ✅ No drift · " + fleet + "\n"
	}
	v := viewOf(&plan.Plan{Changes: changes})
	drifted := Drifted(changes)
	text := fmt.Sprintf("### ⚠️ Differs from Git · %s\n", fleet)
	// An apply would revoke what the tasks have gained, and grant what they have lost.
	lacking, beyond := reachLines(drifted)
	target := func(line reachLine) string {
		if line.credential != "" {
			return "a credential for " + Code(line.target)
		}
		if line.right != "" {
			return Code(line.target + ", to " + deed(line.read().Right))
		}
		return Code(line.target)
	}
	if len(beyond) > 0 {
		text += "- **Reachable, though Git does not allow it:** " + firstOf(beyond, maxTargets, ", ", target) + "\n"
	}
	if len(lacking) > 0 {
		text += "- **Out of reach, though Git allows it:** " + firstOf(lacking, maxTargets, ", ", target) + "\n"
	}
	if len(drifted) > 0 {
		text += "- **Changed outside Git:** " + counted(drifted) + "\n"
	}
	if waiting := len(changes) - len(drifted); waiting > 0 {
		text += "- **In Git, and not applied yet:** " + display.Count(waiting, "change") + "\n"
	}
	footer := "\n<sub>" + Code(Command(envFlag(identity), "apply")) + " brings the fleet back to Git. To keep a change, commit it.</sub>\n"
	undo := groupSection("What an apply would undo", v.drift)
	undo.open = true
	return text + fit([]section{
		undo, reachSection(v.reach), groupSection("Tasks", v.tasks), groupSection("Gateways, Workspaces and Models", v.shared),
	}, limit-len(text)-len(footer)) + footer
}
