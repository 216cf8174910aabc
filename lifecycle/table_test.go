package lifecycle

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

const owner = "acme"

var (
	now   = time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	hosts = egress.Policy{{Host: "a.example.com", Port: 443, Protocol: egress.Passthrough}}
)

func desiredTask(command string) *manifest.Task {
	task := &manifest.Task{Egress: hosts, OwnHash: command, Launch: launch.Spec{Atespace: "default", Name: "a", Command: []string{command}}}
	task.Key = manifest.Key{Kind: manifest.KindTask, Atespace: "default", Name: "a"}
	task.LaunchHash, _ = task.Launch.Measure()
	return task
}

// sidesIn gives a task in a state, with which Git and the record agree as far as they can.
func sidesIn(s State) diff.Sides {
	desired := desiredTask("work")
	sides := diff.Applied(owner, desired)
	actor, record := sides.Actor, sides.Record.Task
	sides.Desired, sides.Allowed = desired, desired.Egress
	holdFor := func(reason hold.Reason) {
		actor.Holds = actor.Holds.With(reason, now.Add(-time.Hour))
		record.Holds = actor.Holds.Recorded()
	}
	if s != Running {
		actor.State = substrate.Suspended
	}
	switch s {
	case Absent:
		sides.Actor, sides.Template, sides.Policy = nil, nil, substrate.Policy{}
	case Deleting:
		actor.State = substrate.Deleting
	case Crashed:
		actor.State = substrate.Crashed
	case Unstarted:
		actor.HasSnapshot = false
	case Held:
		desired.Suspend = true
		holdFor(hold.Suspended)
	case Waiting:
		desired.DependsOn, desired.DependsOnHash, record.DependsOn = []manifest.Dependency{{}}, "db", "db"
		holdFor(hold.Waiting)
	case Scheduled:
		desired.Schedule, record.Series = "@hourly", launch.Series{RunRules: launch.RunRules{Schedule: "@hourly"}, SlotsUntil: now}
		actor.HasSnapshot = false
		holdFor(hold.Scheduled)
	case Finished:
		record.Outcome = &state.Outcome{Time: now.Add(-time.Hour)}
		holdFor(hold.Finished)
		record.Outcome.Ran, actor.Holds = true, actor.Holds.WithExitCode(0)
	case Retired:
		holdFor(hold.Retired)
		sides.Policy.Rules, record.EgressDigest = nil, state.NoEgress
	case Quarantined:
		holdFor(hold.Quarantined)
		sides.Policy.Rules, record.EgressDigest, record.Quarantine = nil, state.NoEgress, &state.Quarantine{Resumable: true, Egress: hosts}
	}
	return sides
}

// variant is an event, with what it takes of the sides.
type variant struct {
	name  string
	event func(*diff.Sides) Event
}

func plain(event Event) variant {
	return variant{string(event.Kind()), func(*diff.Sides) Event { return event }}
}

func wanting(name string, edit func(*diff.Sides), event Event) variant {
	return variant{name, func(sides *diff.Sides) Event { edit(sides); return event }}
}

// withRules makes each kind of run due: slots have passed, and a run that has ended has failed.
func withRules(name string, rules launch.RunRules, event FromTemplate) variant {
	return variant{name, func(sides *diff.Sides) Event {
		record := sides.Record.Task
		record.Series = launch.Series{RunRules: rules, SlotsUntil: now.Add(-2 * time.Hour)}
		if round, isRound := event.(DependencyRan); isRound {
			record.DependsOn = round.DependsOn
		}
		if record.Outcome != nil {
			record.Outcome.ExitCode = 1
		}
		return event.With(sides.Template)
	}}
}

func withCommand(sides *diff.Sides) {
	changed := desiredTask("other")
	changed.RunRules = sides.Desired.RunRules
	changed.Suspend, changed.DependsOn, changed.DependsOnHash = sides.Desired.Suspend, sides.Desired.DependsOn, sides.Desired.DependsOnHash
	sides.Desired = changed
}

func withoutManifest(sides *diff.Sides) { sides.Desired, sides.Allowed = nil, nil }

var variants = []variant{
	plain(Desired{Owner: owner}),
	wanting("Desired, with another command", withCommand, Desired{Owner: owner}),
	wanting("Desired, without its host", func(sides *diff.Sides) { sides.Allowed = nil }, Desired{Owner: owner}),
	wanting("Removed", withoutManifest, Removed{Keep: 24 * time.Hour}),
	wanting("Removed, and not kept", withoutManifest, Removed{}),
	wanting("Deferred, with another command and without its host", func(sides *diff.Sides) { withCommand(sides); sides.Allowed = nil }, Deferred{}),
	wanting("Swept", func(sides *diff.Sides) { sides.Desired, sides.Allowed = nil, sides.Policy.Rules }, Swept{Keep: 24 * time.Hour}),
	{"Exited", func(sides *diff.Sides) Event {
		return Exited{Template: substrate.TemplateRef{Atespace: "default", Name: sides.Record.Task.Template}, Outcome: &state.Outcome{Time: now, Ran: true}}
	}},
	plain(Idle{}), plain(Checkpoint{}), plain(Evicted{}), plain(Unanswered{}),
	plain(DependenciesMet{DependsOn: "db"}), plain(Suspend{}), plain(Resume{}),
	{"Rerun", func(sides *diff.Sides) Event { return Rerun{Template: sides.Template} }},
	{"Adopt", func(sides *diff.Sides) Event { return Adopt{Owner: "heir", Template: sides.Template} }}, plain(Destroy{}),
	withRules("Slot", launch.RunRules{Schedule: "@hourly"}, Slot{}),
	withRules("Slot, with overlap: replace", launch.RunRules{Schedule: "@hourly", Overlap: launch.Replace}, Slot{}),
	withRules("Retry", launch.RunRules{Retries: 1}, Retry{}),
	withRules("DependencyRan", launch.RunRules{}, DependencyRan{DependsOn: "db", Round: Round{At: now}}),
	withRules("DependenciesMet, with outputs", launch.RunRules{}, DependenciesMet{DependsOn: "db", Outputs: []launch.Output{{Task: "db"}}}),
	withRules("ReadCopy", launch.RunRules{}, ReadCopy{}),
	wanting("Desired, with a schedule", func(sides *diff.Sides) { sides.Desired.Schedule = "@daily" }, Desired{Owner: owner}),
	plain(Fork{Tag: "tag"}), plain(Quarantine{Hold: hold.GatewayQuarantined}), plain(Release{Hold: hold.Quarantined}),
	plain(Narrow{Limit: func(egress.Policy) egress.Policy { return nil }}), plain(Read{Do: func() error { return nil }}),
}

func compare(sides diff.Sides) *diff.Task { return diff.Compare(substrate.OwnerMark(owner), sides) }

func TestEachEventHasOneRuleInEachState(t *testing.T) {
	tried := map[Kind]bool{}
	for _, v := range variants {
		tried[v.event(new(sidesIn(Running))).Kind()] = true
	}
	rules := map[Kind][]State{}
	for _, rule := range table {
		rules[rule.on] = append(rules[rule.on], rule.from...)
	}
	for kind, states := range rules {
		if !slices.Equal(slices.Sorted(slices.Values(states)), slices.Sorted(slices.Values(States()))) || !tried[kind] {
			t.Errorf("%s has rules for %v, and is among the variants: %v", kind, states, tried[kind])
		}
	}
}

// The file is the whole table, for a person to read. AXSYNC_TEST_UPDATE=1 rewrites it.
func TestEveryEventInEveryState(t *testing.T) {
	var text strings.Builder
	for _, v := range variants {
		fmt.Fprintf(&text, "%s\n", v.name)
		for _, from := range States() {
			sides := sidesIn(from)
			event := v.event(&sides)
			task := compare(sides)
			if got := StateOf(task); got != from {
				t.Fatalf("the task for %s is %s", from, got)
			}
			move, err := Next(task, event, now)
			switch {
			case err != nil:
				fmt.Fprintf(&text, "  %-12s refused: %s\n", from, err)
			case move == nil || len(move.Ops) == 0:
				fmt.Fprintf(&text, "  %-12s -\n", from)
			default:
				fmt.Fprintf(&text, "  %-12s -> %-12s %v\n", from, move.To, move.Ops)
				checkPromises(t, v.name, task, event, move)
			}
		}
	}
	const file = "testdata/table.txt"
	if os.Getenv("AXSYNC_TEST_UPDATE") != "" {
		if err := os.WriteFile(file, []byte(text.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(file)
	if difference := cmp.Diff(string(want), text.String()); difference != "" {
		t.Errorf("%v\n%s", err, difference)
	}
}

// checkPromises holds in every cell, whatever the file says.
func checkPromises(t *testing.T, name string, task *diff.Task, event Event, move *Move) {
	t.Helper()
	before := func(first, second Op) bool {
		return !move.Has(first) || !move.Has(second) || slices.Index(move.Ops, first) < slices.Index(move.Ops, second)
	}
	_, isRelease := event.(Release)
	_, isRemoval := event.(Removed)
	_, isDestruction := event.(Destroy)
	for promise, isKept := range map[string]bool{
		"it ends in a state that its rule lists":     move.To == move.From || slices.Contains(ruleFor(event.Kind(), move.From).to, move.To),
		"a revocation comes first":                   !move.Has(OpNarrow) || move.Ops[0] == OpNarrow,
		"old code never has a new grant":             before(OpMove, OpGrant),
		"the policy exists before the task runs":     before(OpGrant, OpResume),
		"a task is stopped before it is moved":       !move.Has(OpMove) || move.Has(OpStop) && before(OpStop, OpMove),
		"a held task does not run":                   !move.Runs() || !move.Holds.Any(),
		"only a release ends a quarantine":           move.From != Quarantined || move.To == Quarantined || isRelease || isDestruction,
		"a quarantined or retired task has no reach": move.To != Quarantined && move.To != Retired || len(move.Egress) == 0,
		"only a removal deletes files":               !move.Has(OpDelete) || isRemoval || isDestruction || move.From == Deleting,
		"a finished run does not start again":        task.Baseline.Outcome == nil || !move.Runs() || move.Record.Run != task.Baseline.Run,
		"the intent is recorded":                     move.Intent.Intent.Kind != "" && (move.Intent.Intent.To == state.Up) == move.Runs(),
	} {
		if !isKept {
			t.Errorf("%s, from %s: broken promise: %s", name, move.From, promise)
		}
	}
}

func TestEachHoldKeepsATaskDownAndSaysWhy(t *testing.T) {
	for _, reason := range hold.Reasons() {
		sides := sidesIn(Asleep)
		sides.Actor.Holds = hold.FromLabels(hold.Set{}.With(reason, now).Labels())
		status := Sighting{Actor: sides.Actor}.Status(state.Task{})
		_, err := Next(compare(sides), Resume{}, now)
		if isPassing := reason == hold.Changing; !sides.Actor.Holds.Has(reason) || (err == nil) != isPassing || status.Phase == "" || status.Ready().Reason == "" {
			t.Errorf("%s: a resume gives %v, and the status is %+v", reason, err, status)
		}
	}
}

func TestTheManualsDiagramHasEveryState(t *testing.T) {
	manual, err := os.ReadFile("../docs/lifecycle.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range States() {
		if !strings.Contains(string(manual), "--> "+string(s)) {
			t.Errorf("no arrow leads to %s", s)
		}
	}
	for _, reason := range hold.Reasons() {
		if label := "`" + hold.LabelPrefix + reason.String() + "`"; !strings.Contains(string(manual), label) {
			t.Errorf("it does not list %s", label)
		}
	}
}
