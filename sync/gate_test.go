package sync_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/sync"
)

func TestThePruneGuardOutlastsOnePass(t *testing.T) {
	l := newLooping(t)
	l.tasks("", "a", "b", "c")
	l.start(sweepOften)
	l.sync()
	clear(l.files)
	l.task("other", "")
	l.commit()
	l.await(sync.Incomplete, "every task")
	l.afterAnotherPass()
	equal(t, "phase", l.status("a").Phase, lifecycle.PhaseRunning)
}

func TestThePruneGuardOutlastsAnApplyThatIsCutShort(t *testing.T) {
	w := newWorld(t)
	w.tasks("", "a", "b", "c")
	w.apply()
	clear(w.files)
	for i := range substrate.Concurrency + 1 {
		w.task(fmt.Sprint("other", i), "")
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	w.proxy.Hook(func(call *testbed.Call) error {
		if call.Method == "CreateActor" {
			stop()
		}
		return call.Forward()
	})
	err := w.locked(func(applier *apply.Applier) error {
		judged := w.plan()
		_, err := w.reconciler().Apply(ctx, applier, judged, judged.Select(func(step *plan.Step) bool { return !step.Removal }), sync.ApplyOptions{})
		return err
	})
	equal(t, "cut short", errors.Is(err, context.Canceled), true)
	equal(t, "guarded", w.plan().Violation(plan.PruneRule) != nil, true)
}

func TestThePruneTrailerOutlastsAFreeze(t *testing.T) {
	l := newLooping(t)
	l.task("a", "")
	l.files["README.md"] = "x"
	l.start(nil)
	l.sync()
	l.freeze()
	l.repo.Git("rm", "-q", "a.yaml")
	l.tip = l.repo.Commit("Remove all\n\nAxsync-Allow-Prune: true")
	l.await(sync.Applying, "frozen")
	l.unfreeze()
	l.await(sync.Synced, "")
	equal(t, "phase", l.status("a").Phase, lifecycle.PhaseRetired)
}

func TestAHeldHalfCreatedTaskDoesNotStartWithoutItsPolicy(t *testing.T) {
	w := newWorld(t)
	w.gateway("a.example.com")
	w.task("a", viaGateway)
	w.failCalls("CreateActorEgressPolicy", "", codes.Internal)
	must(w.tryApply())(t)
	w.proxy.Hook(nil)
	w.freeze()
	must(w.tryApply())(t)
	if w.actor("a").IsUp() && len(w.reach("a")) == 0 {
		t.Fatal("it runs, with no policy")
	}
}

func TestUnblockWaitsForThePolicy(t *testing.T) {
	l := newLooping(t)
	l.gateway("a.example.com")
	l.task("db", "")
	l.start(nil)
	l.sync()
	l.failCalls("CreateActorEgressPolicy", "", codes.Internal)
	l.task("a", viaGateway)
	l.files[manifest.ConfigFile] = "tasks: [{match: {name: a}, dependsOn: [db]}]\n"
	l.commit()
	l.await(sync.Incomplete, "injected")
	if l.actor("a").IsUp() {
		t.Fatalf("it runs, with reach %v", l.reach("a"))
	}
}

const aDependsOnDB = "tasks: [{match: {name: a}, dependsOn: [{task: db, until: Succeeded}]}]\n"

func TestAFrozenCommitCannotDropADependency(t *testing.T) {
	l := newLooping(t)
	l.tasks("", "a", "db")
	l.files[manifest.ConfigFile] = aDependsOnDB
	l.start(nil)
	l.sync()
	l.freeze()
	l.files[manifest.ConfigFile] = "{}"
	l.commit()
	l.await(sync.Applying, "frozen")
	equal(t, "up", l.actor("a").IsUp(), false)
}

func TestDroppingADependencyIsNoDrift(t *testing.T) {
	l := newLooping(t)
	l.tasks("", "a", "db")
	l.files[manifest.ConfigFile] = aDependsOnDB
	l.start(func(loop *sync.Loop) { sweepOften(loop); loop.SelfHeal = false })
	l.sync()
	l.files[manifest.ConfigFile] = "{}"
	l.sync()
	equal(t, "up", l.actor("a").IsUp(), true)
}

func TestAnApprovalIsUsedOnce(t *testing.T) {
	w := newWorld(t)
	w.files[manifest.ConfigFile] = `policy: {builtin: {debug: deny}, rules: [{name: widen, for: Change, requireApproval: "size(change.egress.added) > 0 && change.running"}]}` + "\n"
	w.gateway("a.example.com")
	w.task("a", viaGateway)
	w.apply()
	w.task("denied", "debug: true")
	w.gateway("a.example.com", "b.example.com")
	id := w.plan().Approvals[0].ID
	w.amend(func(h *state.Head) { h.Approvals = state.Approvals{{ID: id, By: "boss"}} })
	must(w.tryApply())(t)
	equal(t, "reach once approved", len(w.reach("a")), 2)
	w.remove("denied")
	w.gateway("a.example.com")
	w.apply()
	w.gateway("a.example.com", "b.example.com")
	must(w.tryApply())(t)
	equal(t, "reach with no new approval", w.reach("a"), []string{"a.example.com:443"})
}

func TestAnApprovalCoversTheBaseThatItsHostComesFrom(t *testing.T) {
	w := newWorld(t)
	w.files[manifest.ConfigFile] = `gateways: [{match: {}, extends: [base]}]
policy: {rules: [{name: widen, for: Change, requireApproval: "change.running"}]}`
	w.files["base.yaml"] = "{kind: Gateway, metadata: {name: base}}"
	w.gateway()
	w.task("a", viaGateway)
	w.apply()
	w.files["base.yaml"] = "{kind: Gateway, metadata: {name: base}, spec: {egress: {allowlist: {hosts: [{host: a.example.com}]}}}}"
	var covered []string
	for _, step := range w.plan().Approvals[0].Steps {
		covered = append(covered, step.Name)
	}
	equal(t, "what waits together", covered, []string{"base", "gw", "a"})
}

// slowReviews answers only when it is given a verdict.
type slowReviews struct {
	asked    chan sync.Review
	verdicts chan string
}

func (r slowReviews) Approvers(ctx context.Context, review sync.Review) (string, error) {
	select {
	case r.asked <- review:
	default:
	}
	select {
	case by := <-r.verdicts:
		return by, nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func (slowReviews) PullOf(context.Context, []string) (int, error) { return 0, nil }

func TestAReviewMeetsAnApprovalInTheLoop(t *testing.T) {
	l := newLooping(t)
	l.files[manifest.ConfigFile] = `policy: {rules: [{name: widen, for: Change, requireApproval: "change.running", approvers: [lead]}]}`
	l.gateway()
	l.task("a", viaGateway)
	reviews := slowReviews{make(chan sync.Review, 1), make(chan string, 1)}
	asked, verdicts := reviews.asked, reviews.verdicts
	l.start(func(loop *sync.Loop) { loop.Reviews = reviews })
	l.sync()
	l.gateway("a.example.com")
	l.commit()
	review := <-asked
	equal(t, "the question", fmt.Sprint(review.Commits, review.Hosts, review.Approvers), fmt.Sprint([]string{l.tip}, []string{"a.example.com:443"}, [][]string{{"lead"}}))

	t.Log("a reviewer who is slow to answer delays no other commit")
	l.task("b", "")
	l.commit()
	l.await(sync.Applying, "axsync approve")
	equal(t, "reach", l.reach("a"), nil)
	verdicts <- "lead"
	l.awaitFirstGrant()
}

func TestABudgetHoldsATaskThatGitResumes(t *testing.T) {
	w := newWorld(t)
	const oneCore = "resources: {limits: {cpu: 1}},"
	w.files[manifest.ConfigFile] = "policy: {budgets: [{atespace: default, cpu: 1}]}\n"
	w.task("a", oneCore)
	w.task("b", oneCore+" suspend: true")
	w.apply()
	w.task("b", oneCore)
	must(w.tryApply())(t)
	equal(t, "phase", w.status("b").Phase, lifecycle.PhaseSuspended)
}

func TestADenialThatNoTaskChangesForOutlastsLaterPasses(t *testing.T) {
	const owners = "policy: {owners: [{atespaces: [team], paths: [team], approvers: [lead]}]}\n"
	ten := "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]"
	costly := strings.Repeat(ten+".exists(n, ", 7) + "n > 9" + strings.Repeat(")", 7)
	for name, c := range map[string]struct{ file, content, denial string }{
		"a budget":                  {manifest.ConfigFile, "policy: {budgets: [{atespace: default, tasks: 1}]}", "its budget is 1"},
		"a rule that is too costly": {manifest.ConfigFile, `policy: {rules: [{name: r, for: Task, deny: "` + costly + `"}]}`, "the rule"},
		"a stray Settings document": {"team/s.yaml", "{apiVersion: axsync.io/v1, kind: Settings, spec: {}}", "may define objects only in team"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLooping(t)
			l.files[manifest.ConfigFile] = owners
			if c.file == manifest.ConfigFile {
				l.files[manifest.ConfigFile] = "{}"
			}
			l.tasks("", "a", "b")
			l.start(sweepOften)
			l.sync()
			allowed := maps.Clone(l.files)

			l.files[c.file] = c.content
			l.commit()
			l.await(sync.Incomplete, c.denial)
			equal(t, "a plan is refused", l.plan().Denial() != nil, true)
			l.afterAnotherPass()
			l.await(sync.Incomplete, c.denial)
			l.files["README.md"] = "words"
			l.commit()
			l.await(sync.Incomplete, c.denial)

			l.files = allowed
			l.sync()
		})
	}
}

func TestARevocationCarriesNoDroppedDependencyThroughAFreeze(t *testing.T) {
	w := newWorld(t)
	w.gateway("a.example.com", "revoked.example.com")
	w.tasks(viaGateway, "a", "db")
	w.files[manifest.ConfigFile] = aDependsOnDB
	w.apply()
	w.freeze()
	w.gateway("a.example.com")
	w.files[manifest.ConfigFile] = "{}"
	must(w.tryApply())(t)
	equal(t, "reach", w.reach("a"), []string{"a.example.com:443"})
	equal(t, "up", w.actor("a").IsUp(), false)
}

func TestAChangeThatWaitsInQuarantineStillNeedsItsOwnReview(t *testing.T) {
	w := newWorld(t)
	w.gateway("a.example.com")
	w.task("a", viaGateway)
	w.request.Commit = "reviewed"
	w.apply()
	w.quarantineA()
	w.request.Commit = "unreviewed"
	w.gateway("a.example.com", "smuggled.example.com")
	w.apply()
	equal(t, "the commit after which reviews count", must(w.target.State.Head(t.Context(), "acme"))(t).FullyChecked, "reviewed")
}

func TestAFreezeWindowEndsEarlyOnlyByACommitAndACommand(t *testing.T) {
	w := newWorld(t)
	w.files[manifest.ConfigFile] = "policy: {freezes: [{name: always, from: 2000-01-01, to: 2999-01-01, timeZone: UTC, reason: audit}]}\n"
	w.apply()
	w.task("a", "")
	w.amend(sync.Unfreeze)
	equal(t, "held after the command alone", len(w.plan().Deferred), 1)

	w.remove("a")
	w.apply()
	w.task("a", "")
	w.files[manifest.ConfigFile] = "{}"
	equal(t, "held after the commit alone", len(w.plan().Deferred), 1)
	w.amend(sync.Unfreeze)
	w.wantApply("create a")
}
