package sync_test

import (
	"flag"
	"fmt"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/substrate/ateapi"
)

// seeded makes a property test repeatable and quick, unless the command line says otherwise.
func seeded(t *testing.T, checks int) {
	t.Helper()
	given := map[string]bool{}
	flag.Visit(func(f *flag.Flag) { given[f.Name] = true })
	for name, value := range map[string]int{"rapid.seed": 1, "rapid.checks": checks} {
		if !given[name] {
			must(0, flag.Set(name, strconv.Itoa(value)))(t)
		}
	}
}

var (
	taskNames = rapid.SampledFrom([]string{"a", "b", "c", "theirs"})
	hostLists = rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"a.example.com", "b.example.com", "*.example.com", "*"}), 0, 3, rapid.ID)
	taskSpecs = rapid.Custom(func(t *rapid.T) string {
		spec := ""
		for _, choices := range [][]string{
			{"", viaGateway}, {"", "command: [v1], ", "command: [v2], "}, {"", "workspaces: [{name: ws}], "},
			{"", "", "suspend: true, "}, {"", "env: [{name: K, value: v}], "},
		} {
			spec += rapid.SampledFrom(choices).Draw(t, "field")
		}
		return spec
	})
)

func TestAfterAnyApplyThePlanIsEmptyAndOtherFleetsAreUntouched(t *testing.T) {
	seeded(t, 40)
	servers, round := startServers(t), 0
	rapid.Check(t, func(t *rapid.T) {
		round++
		atespace := "round-" + strconv.Itoa(round)
		other := servers.world(t, "other-"+atespace, atespace)
		other.gateway("theirs.example.com")
		other.task("theirs", viaGateway)
		other.apply()
		theirs := other.versions("theirs")

		w := servers.world(t, "ours-"+atespace, atespace)
		w.gateway()
		w.files["ws.yaml"] = document("Workspace", "ws", "")
		t.Repeat(w.randomActions())
		w.applyAndCheck()
		equal(t, "the other fleet's objects", other.versions("theirs"), theirs)
	})
}

// versions changes with any write to a task's actor, policy or template.
func (w *world) versions(name string) string {
	actor := must(w.api.GetActor(w.t.Context(), &ateapi.GetActorRequest{Actor: w.ref(name)}))(w.t)
	policy := must(w.direct.Policy(w.t.Context(), w.key(name)))(w.t)
	return fmt.Sprint(actor.GetMetadata().GetUid(), actor.GetMetadata().GetVersion(), policy.UID, policy.Version, w.template(name).Owner)
}

func (w *world) randomActions() map[string]func(*rapid.T) {
	// onActor does something to one of our own actors, when there is one.
	onActor := func(do func(t *rapid.T, actor *substrate.Actor)) func(*rapid.T) {
		return func(t *rapid.T) {
			if name := taskNames.Draw(t, "task"); name != "theirs" && w.actor(name) != nil {
				do(t, w.actor(name))
			}
		}
	}
	return map[string]func(*rapid.T){
		"write a task":     func(t *rapid.T) { w.task(taskNames.Draw(t, "task"), taskSpecs.Draw(t, "spec")) },
		"write another":    func(t *rapid.T) { w.task(taskNames.Draw(t, "task"), taskSpecs.Draw(t, "spec")) },
		"remove a task":    func(t *rapid.T) { w.remove(taskNames.Draw(t, "task")) },
		"edit the Gateway": func(t *rapid.T) { w.gateway(hostLists.Draw(t, "hosts")...) },
		"edit the Workspace": func(t *rapid.T) {
			w.files["ws.yaml"] = document("Workspace", "ws", fmt.Sprintf(`git: [{repo: "https://git%d.example.com/r"}]`, rapid.IntRange(0, 2).Draw(t, "host")))
		},
		"set prune.keep": func(t *rapid.T) {
			w.files[manifest.ConfigFile] = rapid.SampledFrom([]string{"{}", keepNothing}).Draw(t, "settings")
		},
		"apply":          func(*rapid.T) { w.applyAndCheck() },
		"apply again":    func(*rapid.T) { w.applyAndCheck() },
		"kill an apply":  func(t *rapid.T) { w.killedApply(rapid.Int32Range(0, 10).Draw(t, "writes"), nil) },
		"empty Redis":    func(*rapid.T) { w.flush() },
		"edit a policy":  onActor(func(t *rapid.T, actor *substrate.Actor) { w.editPolicy(actor.Name, hostLists.Draw(t, "hosts")...) }),
		"delete by hand": onActor(func(t *rapid.T, actor *substrate.Actor) { must(0, w.byHand().Delete(t.Context(), actor))(t) }),
		"suspend by hand": onActor(func(t *rapid.T, actor *substrate.Actor) {
			must(w.byHand().Suspend(t.Context(), actor))(t)
		}),
		"lift a hold by hand": onActor(func(t *rapid.T, actor *substrate.Actor) {
			must(w.byHand().Update(t.Context(), actor, func(actor *substrate.Actor) error { actor.Holds = hold.Set{}; return nil }))(t)
			must(w.byHand().Resume(t.Context(), actor))(t)
		}),
		"finish": onActor(func(t *rapid.T, actor *substrate.Actor) {
			if actor.IsUp() && w.record(actor.Name) != nil {
				w.finish(actor.Name, rapid.IntRange(0, 1).Draw(t, "code"))
			}
		}),
	}
}

// applyAndCheck also reads Substrate itself, so a plan that is empty by mistake does not pass.
func (w *world) applyAndCheck() {
	before := map[string]*substrate.Actor{"a": w.actor("a"), "b": w.actor("b"), "c": w.actor("c")}
	w.apply()
	fleet := w.fleet()
	for name, earlier := range before {
		wanted, actor := fleet.Tasks.Get(w.key(name)), w.actor(name)
		if earlier != nil && (wanted != nil || fleet.Settings.PruneKeep > 0) {
			equal(w.t, "the actor of "+name, actor.UID, earlier.UID)
		}
		if wanted == nil {
			equal(w.t, "the reach of removed "+name, w.reach(name), nil)
			equal(w.t, "removed "+name+" can run", actor != nil && (actor.IsUp() || !actor.Holds.Any()), false)
			continue
		}
		hash, _ := w.template(name).Spec.Measure()
		equal(w.t, "the launch spec of "+name, hash, wanted.LaunchHash)
		equal(w.t, "the reach of "+name, w.reach(name), wanted.Egress.Targets())
		equal(w.t, name+" runs against suspend: true", wanted.Suspend && actor.IsUp(), false)
	}
}
