package state

import (
	"slices"
	"strconv"
	"strings"

	"github.com/axsync/axsync/internal/display"
)

// Approval names one independent change, and says what it does.
type Approval struct {
	ID      string `json:"id"`
	Summary string `json:"summary,omitempty"`
	// By is empty until it is given.
	By string `json:"by,omitempty"`

	// Hosts and Credentials are all that is granted.
	Hosts       []string `json:"hosts,omitempty"`
	Credentials []string `json:"credentials,omitempty"`
	// Tasks names the first of TaskCount.
	Tasks     []string `json:"tasks,omitempty"`
	TaskCount int      `json:"taskCount,omitempty"`
	// Edits says what else changes, such as a task's image or a rule.
	Edits []string `json:"edits,omitempty"`
	// Approvers has a list for each rule that asks; one review from each list meets them all.
	Approvers [][]string `json:"approvers,omitempty"`
}

// Text is the approval's line in the history.
func (a Approval) Text() string {
	return strings.TrimSuffix("approved "+a.ID+": "+strings.TrimPrefix(a.Brief()+"; "+a.Summary, "; "), ": ")
}

// Brief gives "+pypi.org:443 for 60 tasks", and is empty for an approval of format 1.
func (a Approval) Brief() string {
	const maxShown = 3
	var parts []string
	for _, grant := range slices.Concat(a.Hosts, a.Credentials) {
		parts = append(parts, "+"+grant)
	}
	parts = append(parts, a.Edits...)
	if more := len(parts) - maxShown; more > 0 {
		parts = append(parts[:maxShown], "and "+strconv.Itoa(more)+" more")
	}
	switch text := strings.Join(parts, ", "); a.TaskCount {
	case 0:
		return text
	case 1:
		return text + " for " + a.Tasks[0]
	default:
		return text + " for " + display.Count(a.TaskCount, "task")
	}
}

// Approvals are those that a fleet's changes wait for, and those that are given and not used yet.
type Approvals []Approval

// Find returns nil for an unknown ID.
func (all Approvals) Find(id string) *Approval {
	for i := range all {
		if all[i].ID == id {
			return &all[i]
		}
	}
	return nil
}

// Waiting lists those that nobody has given.
func (all Approvals) Waiting() Approvals {
	return slices.DeleteFunc(slices.Clone(all), func(approval Approval) bool { return approval.By != "" })
}

// With returns a copy in which the approval stands in place of any with its ID.
func (all Approvals) With(approval Approval) Approvals {
	next := slices.Clone(all)
	if known := next.Find(approval.ID); known != nil {
		*known = approval
		return next
	}
	return append(next, approval)
}
