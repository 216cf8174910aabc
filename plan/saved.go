package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
)

// Saved is the file that `plan --out` writes. It cannot be carried out by itself: apply
// plans again from Inputs, and goes on only if the Fingerprint is the same.
type Saved struct {
	*Plan
	Inputs      Inputs `json:"inputs"`
	Fingerprint string `json:"fingerprint"`
}

// Inputs are the arguments that made a plan, apart from its target.
type Inputs struct {
	// Path is absolute. Where it does not exist, RelativePath leads there from the saved file.
	Path         string            `json:"path"`
	RelativePath string            `json:"relativePath"`
	Atespace     string            `json:"atespace,omitempty"`
	Vars         map[string]string `json:"vars,omitempty"`
	// SecretVars are read from the environment again.
	SecretVars []string `json:"secretVars,omitempty"`
	// WithheldVars reached an env value, so they were not saved and must be given again.
	WithheldVars  []string `json:"withheldVars,omitempty"`
	RefreshImages bool     `json:"refreshImages,omitempty"`
	Retry         bool     `json:"retry,omitempty"`
	AllowPrune    bool     `json:"allowPrune,omitempty"`
}

// Fingerprint is equal for plans that do the same things to the same live objects.
func (p *Plan) Fingerprint() string {
	return cmp.Or(p.BeforeEnds, p).fingerprint(func(step *Step) []any {
		return []any{step.Policy.UID, step.Policy.Version, step.Move.Egress.Digest(), step.Runs()}
	})
}

// DoesTheSameAs reports whether two plans differ only in how many of their revocations have landed.
func (p *Plan) DoesTheSameAs(other *Plan) bool {
	p, other = cmp.Or(p.BeforeEnds, p), cmp.Or(other.BeforeEnds, other)
	reach := func(step *Step) []any {
		return []any{step.Change.Egress.Change, step.Move.Egress.Digest(), step.Runs()}
	}
	return p.fingerprint(reach) == other.fingerprint(reach) && len(p.Deferred) == len(other.Deferred)
}

func (p *Plan) fingerprint(egressOf func(*Step) []any) string {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q\n", p.Fleet, p.Env)
	for _, step := range p.Steps {
		change := step.Change
		if change == nil {
			continue
		}
		fmt.Fprintln(hash, change.Key, change.Action, change.Cause, change.Running, change.Effect)
		if step.Record != nil && step.Record.Shared != nil {
			fmt.Fprintln(hash, step.Record.Shared.Digest)
		}
		if step.Move == nil {
			continue
		}
		fmt.Fprintln(hash, egressOf(step)...)
		if step.Actor != nil {
			fmt.Fprintln(hash, step.Actor.UID, step.Actor.Template)
		}
		if template := step.Move.Content; template != nil {
			fmt.Fprintln(hash, step.Target, template.Run)
		}
	}
	for _, problem := range p.Problems {
		fmt.Fprintln(hash, problem.Key)
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// ErrNotSaved means that a file is something other than a saved plan.
var ErrNotSaved = errors.New("not a plan that `axsync plan --out` wrote")

// ReadSaved decodes a saved plan.
func ReadSaved(content []byte) (*Saved, error) {
	var saved Saved
	if err := json.Unmarshal(content, &saved); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotSaved, err)
	}
	if saved.Plan == nil || saved.Fingerprint == "" {
		return nil, ErrNotSaved
	}
	if saved.FormatVersion != FormatVersion {
		return nil, fmt.Errorf("the plan has format %d, and this release reads format %d; plan again", saved.FormatVersion, FormatVersion)
	}
	return &saved, nil
}
