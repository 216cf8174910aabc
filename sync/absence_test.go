package sync_test

import (
	"strings"
	"testing"

	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/sync"
)

func (w *world) rename(from, to string) {
	w.files[to] = w.files[from]
	delete(w.files, from)
}

// wantProblem is about task a.
func (w *world) wantProblem(p *plan.Plan, text string) {
	w.t.Helper()
	if len(p.Problems) != 1 || p.Problems[0].Name != "a" || !strings.Contains(p.Problems[0].Message, text) {
		w.t.Fatalf("got the problems %v, want %q for a", p.Problems, text)
	}
}

func TestATaskThatIsOnlyUnseenIsLeftAsItIs(t *testing.T) {
	w := newWorld(t)
	firstCommit(w, "a", "b")
	base := w.fleet()
	w.rename("a.yaml", "a.ymal")
	w.files["axsync.yaml"] = "prune: {keep: 0s}"
	for range 2 {
		equal(t, "writes", w.writes(func() { w.apply() }), nil)
		w.wantProblem(w.plan(), "a.ymal still defines it")
		equal(t, "reach", w.reach("a"), []string{"kept.example.com:443", "old.example.com:443"})
		w.flush()
	}

	offline := sync.PlanOffline(plan.Identity{Fleet: w.name}, base, sync.Request{Fleet: w.fleet()})
	equal(t, "a pull request's changes", actions(offline.Changes), nil)
	w.wantProblem(offline, "a.ymal still defines it")

	delete(w.files, "a.ymal")
	w.wantApply("delete a")
}

func TestARetiredTaskIsNotDeletedWithoutProof(t *testing.T) {
	w := newWorld(t)
	firstCommit(w, "a", "b")
	w.remove("a")
	w.wantApply("retire a")
	w.files["a.yaml"] = "$ANSIBLE_VAULT;1.1;AES256\n"
	equal(t, "problems while it is kept", w.plan().Problems, nil)
	w.files["axsync.yaml"] = "prune: {keep: 0s}"
	w.wantApply()
	w.wantProblem(w.plan(), "Ansible Vault")
	equal(t, "phase", w.status("a").Phase, lifecycle.PhaseRetired)
}

func TestNoTaskRestartsForAModelThatIsOnlyUnseen(t *testing.T) {
	w := newWorld(t)
	w.files["m.yaml"] = document("Model", "m", "provider: google")
	firstCommit(w, "a")
	w.rename("m.yaml", "m.yaml.off")
	w.wantApply()
	equal(t, "problems", len(w.plan().Problems), 2)
	delete(w.files, "m.yaml.off")
	w.wantApply("restart a")
}

func TestTheLoopReportsAnUnseenTaskAndStillRevokesFromIt(t *testing.T) {
	l := newLooping(t)
	firstCommit(l.world, "a", "b")
	l.commit()
	l.start(sweepOften)
	l.await(sync.Synced, "in sync")

	l.files["a.yaml"] = ""
	l.commit()
	l.await(sync.Incomplete, "it is not removed, since its file a.yaml cannot be read: it is empty")
	l.gateway("kept.example.com")
	l.commit()
	l.await(sync.Incomplete, "it is not removed")
	equal(t, "reach", l.reach("a"), []string{"kept.example.com:443"})
	equal(t, "phase", l.status("a").Phase, lifecycle.PhaseRunning)

	l.remove("a")
	l.commit()
	l.await(sync.Synced, "in sync: 1 task")
	equal(t, "phase", l.status("a").Phase, lifecycle.PhaseRetired)
}

func TestNoTaskGainsWhatAnUnseenSettingsDocumentRemoved(t *testing.T) {
	l := newLooping(t)
	l.gateway("a.example.com", "removed.example.com")
	l.task("a", viaGateway)
	l.commit()
	stop := l.start(nil)
	l.await(sync.Synced, "in sync")
	l.files["team.yaml"] = "{apiVersion: axsync.io/v1, kind: Settings, spec: {gateways: [{match: {name: gw}, remove: [removed.example.com]}]}}"
	l.sync()
	stop()

	t.Log("a process that never read the document")
	l.files["team.yaml"] = ""
	l.commit()
	l.start(nil)
	l.await(sync.Incomplete, "team.yaml cannot be read: it is empty")
	l.task("b", viaGateway)
	l.commit()
	l.await(sync.Incomplete, "team.yaml cannot be read: it is empty")
	equal(t, "reach", l.reach("a"), []string{"a.example.com:443"})
	equal(t, "the new task", l.actor("b"), nil)

	delete(l.files, "team.yaml")
	l.sync()
	equal(t, "reach", l.reach("a"), []string{"a.example.com:443", "removed.example.com:443"})
}

func TestAnEmptiedOrRenamedConfigurationChangesNoTask(t *testing.T) {
	for name, lose := range map[string]func(*world){
		"emptied": func(w *world) { w.files[manifest.ConfigFile] = "" },
		"renamed": func(w *world) { w.rename(manifest.ConfigFile, "axsync.yaml.off") },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.gateway("a.example.com", "removed.example.com")
			w.task("a", viaGateway)
			w.task("many", "")
			w.files[manifest.ConfigFile] = "gateways: [{match: {name: gw}, remove: [removed.example.com]}]\ntasks: [{match: {name: many}, matrix: {count: 2}}]"
			w.apply()
			lose(w)
			equal(t, "changes and problems", []int{len(w.plan().Changes), len(w.plan().Problems)}, []int{0, 5})
			w.files[manifest.ConfigFile] = "{}"
			w.wantApply("update a", "create many", "retire many-0", "retire many-1")
		})
	}
}

func TestAFileThatIsCutOrHoldsAnErrorRetiresNoTask(t *testing.T) {
	w := newWorld(t)
	firstCommit(w, "a", "b")
	for _, content := range []string{"404: Not Found", "---\napiVersion: other", "metadata: {name: a}"} {
		w.files["a.yaml"] = content
		equal(t, content, []int{len(w.plan().Changes), len(w.plan().Problems)}, []int{0, 1})
	}
	w.files["a.yaml"] = "{apiVersion: v1, kind: ConfigMap}"
	w.wantApply("retire a")
}
