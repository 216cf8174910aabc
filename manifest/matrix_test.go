package manifest_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/manifest"
)

func taskNames(fleet *manifest.Fleet) (names []string) {
	for _, key := range fleet.Tasks.Keys() {
		names = append(names, key.Name)
	}
	return names
}

func TestAMatrixExpandsOneTask(t *testing.T) {
	fleet := valid(t, configured(`
tasks:
- {match: {name: t}, matrix: {count: 2, TAG: [v1, 1.10]}, forkOf: base}
- {match: {labels: {matrix.axsync.io/TAG: v1}}, idleSuspend: 1m}`,
		object("Task", "t, labels: {shard: 's${index}'}", "image: 'a:${TAG}', command: [run, '${index}']")+object("Task", "u", "")))
	equal(t, taskNames(fleet), []string{"t-1-10-0-fu3426a45t", "t-1-10-1-fvw7p4h4ba", "t-v1-0", "t-v1-1", "u"})
	member := fleet.Tasks.Get(key(manifest.KindTask, "t-v1-1"))
	equal(t, []string{member.Matrix, member.Launch.Name, member.Launch.Image, member.Launch.Command[1], member.ForkOf, member.IdleSuspend.String()},
		[]string{"t", "t-v1-1", "a:v1", "1", "base", "1m0s"})
	equal(t, member.Launch.Env, map[string]string{"AX_MATRIX_INDEX": "1", "AX_MATRIX_TAG": "v1"})
	equal(t, member.Labels, map[string]string{"shard": "s1", "axsync.io/matrix": "t", "matrix.axsync.io/TAG": "v1", "matrix.axsync.io/index": "1"})
}

func TestMembersOutliveEditsToTheirMatrix(t *testing.T) {
	value := rapid.OneOf(rapid.StringMatching(`[aA1.é-]{0,4}`), rapid.StringMatching(`x{60}[ab]`))
	list := rapid.Map(rapid.SliceOfNDistinct(value, 2, 5, rapid.ID), func(values []string) (quoted []string) {
		for _, value := range values {
			quoted = append(quoted, strconv.Quote(value))
		}
		return quoted
	})
	rapid.Check(t, func(r *rapid.T) {
		a, b := list.Draw(r, "A"), list.Draw(r, "B")
		whole := configured(fmt.Sprintf("defaults: {matrix: {A: [%s], B: [%s]}}", strings.Join(a, ", "), strings.Join(b, ", ")), task(""))
		slices.Reverse(a)
		part := configured(fmt.Sprintf("defaults: {matrix: {B: [%s], A: [%s]}}", strings.Join(b[1:], ", "), strings.Join(a, ", ")), task(""))
		if whole.Errors != nil || whole.Fleet.Tasks.Len() != len(a)*len(b) || part.Fleet.Tasks.Len() != len(a)*(len(b)-1) {
			r.Fatalf("members are missing: %v", whole.Errors)
		}
		for key, member := range part.Fleet.Tasks.All() {
			if same := whole.Fleet.Tasks.Get(key); same == nil || same.LaunchHash != member.LaunchHash || !egress.IsLabel(key.Name) {
				r.Fatalf("%s is not stable, or no label", key)
			}
		}
	})
}

func TestMatrixErrors(t *testing.T) {
	const two = "tasks: [{match: {name: t}, matrix: {count: 2}}]"
	mentions(t, configured(two, task("")+object("Task", "t-1", "")).Errors, `the matrix of "t" gives a member this name`)
	equal(t, len(configured(two, task("debug: '${index}'")).Errors), 1)
	equal(t, len(configured("defaults: {matrix: {A: [a, a]}}", task("image: 'a:${A}'")).Errors), 1)
	mentions(t, configured("defaults: {matrix: {count: 50000}}", task("goal: {text: "+strings.Repeat("x", 30_000)+"}")).Errors, "50000 tasks from 1436 MiB")
}

func TestAFleetRecoversFromTooManyMembers(t *testing.T) {
	loader := manifest.NewLoader(options)
	tree := files{"axsync.yaml": "tasks: [{match: {name: t}, matrix: {count: 2}}, {match: {name: u}, matrix: {count: 99999}}]", "t.yaml": task(""), "u.yaml": object("Task", "u", "")}
	mentions(t, loader.Load(tree.fs()).Errors, "the matrices make 100001 tasks")
	delete(tree, "u.yaml")
	equal(t, taskNames(valid(t, loader.Update(tree.fs(), []string{"u.yaml"}))), []string{"t-0", "t-1"})
}

func TestDependencies(t *testing.T) {
	fleet := valid(t, configured(`
defaults: {dependsOn: [shared/db]}
tasks:
- {match: {name: db}, dependsOn: []}
- {match: {name: eval}, matrix: {count: 2}}
- {match: {name: report}, matrix: {count: 2}, dependsOn: [{task: eval-1, until: Succeeded}, eval, "shared/d*"]}`,
		object("Task", "db, atespace: shared", "")+object("Task", "eval", "")+object("Task", "report", "")))
	db := manifest.Dependency{Key: manifest.Key{Kind: manifest.KindTask, Atespace: "shared", Name: "db"}, Until: manifest.UntilReady}
	waits := func(name string) []manifest.Dependency {
		return fleet.Tasks.Get(key(manifest.KindTask, name)).DependsOn
	}
	equal(t, fleet.Tasks.Get(db.Key).DependsOn, nil)
	equal(t, waits("eval-0"), []manifest.Dependency{db})
	equal(t, waits("report-0"), []manifest.Dependency{
		{Key: key(manifest.KindTask, "eval-0"), Until: manifest.UntilReady}, {Key: key(manifest.KindTask, "eval-1"), Until: manifest.UntilSucceeded}, db})
	equal(t, &waits("report-0")[0] == &waits("report-1")[0], true)
}

func TestACycleIsNamed(t *testing.T) {
	errs := configured("tasks:\n- {match: {name: a}, dependsOn: [d, b]}\n- {match: {name: b}, dependsOn: [c]}\n- {match: {name: c}, dependsOn: [a]}",
		object("Task", "a", "")+object("Task", "b", "")+object("Task", "c", "")+object("Task", "d", "")).Errors
	equal(t, len(errs), 1)
	mentions(t, errs, "axsync.yaml:4:34: error: dependsOn makes a cycle: default/c waits for default/a waits for default/b waits for default/c")
}

func BenchmarkMatrixThatWaitsForAMatrix(b *testing.B) {
	for _, count := range []int{5000, 50_000} {
		config := fmt.Sprintf("defaults: {matrix: {count: %d}}\ntasks: [{match: {name: u}, dependsOn: [t]}]", count)
		b.Run(fmt.Sprint(2*count), func(b *testing.B) {
			for b.Loop() {
				valid(b, configured(config, task("image: example.com/agent:v1, command: [run, '${index}']")+object("Task", "u", "")))
			}
		})
	}
}
