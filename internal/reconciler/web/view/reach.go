package view

import (
	"cmp"
	"context"
	"slices"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
)

// maxPolicyReads bounds what one snapshot asks Substrate about policies that are not Git's.
const maxPolicyReads = 100

// Group is the tasks of one Gateway that hold the same policy now.
type Group struct {
	Atespace, Gateway, Digest string
	Policy                    egress.Policy
	Tasks                     []*Task
}

// policies finds what tasks hold now, which during a rollout, a freeze or drift is not what
// Git says. The policy of a task that is changing or has drifted is read from Substrate.
type policies struct {
	view     *View
	byDigest map[string]egress.Policy
	reads    int
}

func (v *View) group(ctx context.Context, s *Snapshot, records map[manifest.Key]*state.Record) error {
	known := policies{view: v, byDigest: map[string]egress.Policy{}}
	// Tasks share their policies, so each is hashed once.
	hashed := map[*egress.Rule]bool{}
	for _, task := range s.Tasks {
		if wanted := task.Wanted.Task; wanted != nil && len(wanted.Egress) > 0 && !hashed[&wanted.Egress[0]] {
			hashed[&wanted.Egress[0]], known.byDigest[wanted.Egress.Digest()] = true, wanted.Egress
		}
	}
	known.byDigest[state.NoEgress] = nil
	for key, record := range records {
		if key.Kind == state.KindPolicy {
			known.byDigest[key.Name] = record.Rules
		}
	}

	groups := map[[3]string]*Group{}
	for _, task := range s.Tasks {
		digest, err := known.digestOf(ctx, task)
		if err != nil {
			return err
		} else if digest == "" {
			s.Unknown++
			continue
		}
		id := [3]string{task.Atespace, task.Gateway, digest}
		if groups[id] == nil {
			groups[id] = &Group{Atespace: task.Atespace, Gateway: task.Gateway, Digest: digest, Policy: known.byDigest[digest]}
			s.Groups = append(s.Groups, groups[id])
		}
		task.Group, groups[id].Tasks = groups[id], append(groups[id].Tasks, task)
	}
	slices.SortStableFunc(s.Groups, func(a, b *Group) int { return cmp.Compare(len(b.Tasks), len(a.Tasks)) })
	return nil
}

// digestOf returns "" for a policy that it would take one read too many to know.
func (p *policies) digestOf(ctx context.Context, task *Task) (string, error) {
	recorded := task.Record.Task
	isSettled := task.Drift == nil && recorded.Intent.Kind != state.Change
	switch _, isKnown := p.byDigest[recorded.EgressDigest]; {
	case task.actor == nil && recorded.UID == "":
		return state.NoEgress, nil
	case isSettled && (recorded.Quarantine != nil || recorded.Holds.Has(hold.Retired)):
		return state.NoEgress, nil
	case isSettled && isKnown:
		return recorded.EgressDigest, nil
	case p.reads == maxPolicyReads:
		return "", nil
	}
	p.reads++
	return p.read(ctx, task.Key)
}

func (p *policies) read(ctx context.Context, key manifest.Key) (string, error) {
	live, err := p.view.target.Substrate.Policy(ctx, key)
	digest := live.Rules.Digest()
	p.byDigest[digest] = live.Rules
	return digest, err
}
