package state

import (
	"iter"
	"time"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/manifest"
)

// Apply is one entry of the history. An apply that carries out several commits has one for each.
type Apply struct {
	Time    time.Time `json:"time"`
	Seconds float64   `json:"seconds"`
	Origin
	// By is the command and the user that ran it.
	By string `json:"by"`
	// Summary counts the changes, as in "2 created, 1 restarted".
	Summary string `json:"summary"`
	Failed  int    `json:"failed"`
	// Changes lists failures first. A large apply has Omitted more, which More holds in
	// less room; format 1 only counted them.
	Changes []AppliedChange `json:"changes"`
	Omitted int             `json:"omitted,omitempty"`
	More    []AlikeChanges  `json:"more,omitempty"`
	// Approval is set in the entry of one that is given.
	Approval *Approval `json:"approval,omitempty"`
}

// Origin is where a change was written.
type Origin struct {
	Commit  string `json:"commit,omitempty"`
	Subject string `json:"subject,omitempty"`
	// Author is empty unless Commit is known to have made the change.
	Author string `json:"author,omitempty"`
	Pull   int    `json:"pull,omitempty"`
	// Uncommitted says that the change was only in files on disk.
	Uncommitted bool `json:"uncommitted,omitempty"`
}

// AppliedChange is what happened to one object.
type AppliedChange struct {
	manifest.Key
	Action  string   `json:"action"`
	Cause   string   `json:"cause"`
	Granted []string `json:"granted,omitempty"`
	Revoked []string `json:"revoked,omitempty"`
	// Weakened are those of Granted that were reachable by a stronger protocol, and Strengthened is the reverse.
	Weakened           []string            `json:"weakened,omitempty"`
	Strengthened       []string            `json:"strengthened,omitempty"`
	CredentialsGranted []egress.Credential `json:"credentialsGranted,omitempty"`
	CredentialsRevoked []egress.Credential `json:"credentialsRevoked,omitempty"`
	ApprovedBy         string              `json:"approvedBy,omitempty"`
	Error              string              `json:"error,omitempty"`
}

// AlikeChanges are changes that differ only in the object's name.
type AlikeChanges struct {
	AppliedChange
	Names []string `json:"names"`
}

// All yields every change of the entry.
func (a Apply) All() iter.Seq[AppliedChange] {
	return func(yield func(AppliedChange) bool) {
		for _, change := range a.Changes {
			if !yield(change) {
				return
			}
		}
		for _, alike := range a.More {
			for _, alike.Name = range alike.Names {
				if !yield(alike.AppliedChange) {
					return
				}
			}
		}
	}
}

// Health says for how long an environment has run a commit with no failure. Those that come after it go by that.
type Health struct {
	Commit string `json:"commit"`
	// Trouble says why it is not healthy. Otherwise it has been from Since until Seen.
	Trouble string    `json:"trouble,omitempty"`
	Since   time.Time `json:"since,omitzero"`
	Seen    time.Time `json:"seen,omitzero"`
}

// Reason is what a person gave for an order or a freeze. Such an entry changes no object, and its Subject is no commit's.
func (a Apply) Reason() string {
	if len(a.Changes) > 0 || a.Author != "" || a.Uncommitted {
		return ""
	}
	return a.Subject
}
