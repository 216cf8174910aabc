package sync

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
)

// errNotACommit means that a policy wants a signature, and files on disk have none.
var errNotACommit = errors.New("policy.signedBy allows only signed commits, and these files are not a commit; commit them, and give a loop --repo")

// checkSignature refuses a revision, valid or not, unless each policy that lists keys has
// one that signed it: its own, the operator's, the recorded one and the others given.
// Repository is nil when the files are not exactly those of a commit.
func (t Target) checkSignature(loaded *Loaded, repository *source.Repository, head state.Head, others ...*manifest.Policy) error {
	var recorded manifest.Policy
	if head.Policy != "" {
		if err := json.Unmarshal([]byte(head.Policy), &recorded); err != nil {
			return fmt.Errorf("reading the recorded policy: %w", err)
		}
	}
	own, _ := loaded.Settings()
	lists := [][]string{recorded.SignedBy}
	for _, policy := range append(others, own.Policy) {
		if policy != nil {
			lists = append(lists, policy.SignedBy)
		}
	}
	if t.Operator != nil {
		lists = append(lists, t.Operator.Signers())
	}
	for _, keys := range lists {
		if len(keys) == 0 {
			continue
		}
		if repository == nil {
			return errNotACommit
		}
		if _, err := repository.VerifySignature(loaded.Commit, keys); err != nil {
			return fmt.Errorf("policy.signedBy: %w", err)
		}
	}
	return nil
}

// Settings are the revision's own, as far as they can be read, even if it is not valid.
// IsNamed is false if the fleet's name may be among what cannot.
func (l *Loaded) Settings() (settings manifest.Settings, isNamed bool) {
	if len(l.Errors) == 0 {
		return l.Fleet.Settings, true
	}
	settings, diagnostics := manifest.ReadSettings(l.FS)
	return settings, settings.Name != "" || len(diagnostics) == 0
}

// Invalid counts the revision's errors, for a command that has shown them.
func (l *Loaded) Invalid() error {
	if len(l.Errors) == 0 {
		return nil
	}
	return fmt.Errorf("the manifests have %s", display.Count(len(l.Errors), "error"))
}
