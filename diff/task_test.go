package diff

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

func hosts(names ...string) egress.Policy {
	var rules []egress.Rule
	for _, name := range names {
		rules = append(rules, egress.Rule{Host: name, Port: 443, Protocol: egress.Passthrough})
	}
	return egress.NewPolicy(rules)
}

func taskWith(command string) *manifest.Task {
	task := &manifest.Task{Egress: hosts("a", "b"), Launch: launch.Spec{Atespace: "default", Name: "t", Command: []string{command}}}
	task.Key = manifest.Key{Kind: manifest.KindTask, Atespace: "default", Name: "t"}
	task.LaunchHash, _ = task.Launch.Measure()
	return task
}

func TestGitAndDriftAreToldApart(t *testing.T) {
	type verdict struct {
		FromGit, Stale, Foreign bool
		Drift, Added, Removed   []string
	}
	const edited = "its egress policy was edited"
	for name, test := range map[string]struct {
		edit func(*Sides)
		want verdict
	}{
		"nothing":          {func(*Sides) {}, verdict{}},
		"an emptied store": {func(s *Sides) { s.Record, s.Recorded = nil, nil }, verdict{}},
		"a suspension":     {func(s *Sides) { s.Actor.State = substrate.Suspended }, verdict{}},
		"a new command":    {func(s *Sides) { s.Desired = taskWith("new") }, verdict{FromGit: true, Stale: true}},
		"suspend: true":    {func(s *Sides) { s.Desired.Suspend = true }, verdict{FromGit: true}},
		"a removal": {
			func(s *Sides) { s.Desired, s.Allowed = nil, nil },
			verdict{FromGit: true, Removed: []string{"a:443", "b:443"}},
		},
		"a swapped host": {
			func(s *Sides) { s.Allowed = hosts("a", "c") },
			verdict{FromGit: true, Added: []string{"c:443"}, Removed: []string{"b:443"}},
		},
		"a host added by hand": {
			func(s *Sides) { s.Policy.Rules = hosts("a", "b", "evil") },
			verdict{Drift: []string{edited}, Removed: []string{"evil:443"}},
		},
		"a host taken by hand": {
			func(s *Sides) { s.Policy.Rules = hosts("a") },
			verdict{Drift: []string{edited}, Added: []string{"b:443"}},
		},
		"a revocation that another process has made": {
			func(s *Sides) { s.Allowed, s.Policy.Rules = hosts("a"), hosts("a") },
			verdict{FromGit: true, Removed: []string{"b:443"}},
		},
		"one revocation by another process and one by this": {
			func(s *Sides) { s.Allowed, s.Policy.Rules, s.Narrowed = nil, nil, new(hosts("a")) },
			verdict{FromGit: true, Removed: []string{"a:443", "b:443"}},
		},
		"a crash":            {func(s *Sides) { s.Actor.State = substrate.Crashed }, verdict{Drift: []string{"its sandbox crashed"}}},
		"a deleted template": {func(s *Sides) { s.Template, s.TemplateGone = nil, true }, verdict{Drift: []string{"its template was deleted"}}},
		"a deleted actor": {
			func(s *Sides) { s.Actor, s.Template, s.Policy = nil, nil, substrate.Policy{} },
			verdict{Drift: []string{"its actor was deleted, and its files with it"}, Added: []string{"a:443", "b:443"}},
		},
		"a hold lifted by hand": {
			func(s *Sides) {
				s.Desired.Suspend, s.Record.Task.Holds = true, hold.Set{}.With(hold.Suspended, time.Unix(1, 0))
			},
			verdict{Drift: []string{"its hold was edited"}},
		},
		"a change that was cut short": {
			func(s *Sides) {
				s.Record.Task.Intent.Kind, s.Allowed, s.Policy.Rules = state.Change, hosts("a", "b", "c"), hosts("a", "b", "c")
			},
			verdict{FromGit: true},
		},
		"another fleet's actor": {
			func(s *Sides) {
				*s = Applied("other", s.Desired)
				s.Record, s.Desired = nil, taskWith("old")
			},
			verdict{FromGit: true, Stale: true, Foreign: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			desired := taskWith("old")
			sides := Applied("acme", desired)
			sides.Desired, sides.Allowed, sides.Recorded = desired, desired.Egress, new(desired.Egress)
			test.edit(&sides)
			task := Compare(substrate.OwnerMark("acme"), sides)
			got := verdict{task.FromGit, task.Stale, task.Foreign, task.Drift, append([]string(nil), task.Egress.Added...), append([]string(nil), task.Egress.Removed...)}
			if difference := cmp.Diff(test.want, got); difference != "" {
				t.Errorf("(-want +got):\n%s", difference)
			}
		})
	}
}
