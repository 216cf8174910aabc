package plan_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// specs has the spec of each Task by its name, and the rules of their Gateway under "gw".
type specs map[string]string

const (
	hostsAB      = "[{https: {hostnames: [a.example.com, b.example.com]}}]"
	hostA        = "[{https: {hostnames: [a.example.com]}}]"
	hostsAC      = "[{https: {hostnames: [a.example.com, c.example.com]}}]"
	passthroughA = "[{tlsPassthrough: {hostnames: [a.example.com], ports: {numbers: [443]}}}]"
)

var applied = specs{"gw": hostsAB, "one": "gateway: {name: gw}", "two": "command: [old]"}

func (s specs) with(edits specs) specs {
	edited := maps.Clone(s)
	maps.Copy(edited, edits)
	maps.DeleteFunc(edited, func(_, spec string) bool { return spec == "" })
	return edited
}

func (s specs) fleet(t *testing.T) *manifest.Fleet {
	t.Helper()
	files := fstest.MapFS{}
	for name, spec := range s {
		kind := "Task"
		if name == "gw" {
			kind, spec = "Gateway", "egress: "+spec
		}
		files[name+".yaml"] = &fstest.MapFile{Data: fmt.Appendf(nil, "{apiVersion: ax.io/v1alpha1, kind: %s, metadata: {name: %s}, spec: {%s}}", kind, name, spec)}
	}
	result := manifest.NewLoader(manifest.Options{}).Load(files)
	if len(result.Errors) > 0 {
		t.Fatal(result.Errors)
	}
	return result.Fleet
}

// judge plans the tasks of an edit to the applied fleet.
func judge(t *testing.T, edits specs, verdicts plan.Verdicts) *plan.Plan {
	t.Helper()
	base, fleet := applied.fleet(t), applied.with(edits).fleet(t)
	input := plan.Input{
		Identity: plan.Identity{Fleet: "acme"}, Now: time.Unix(1e9, 0), Settings: fleet.Settings,
		Pins: map[string]plan.Pin{}, Orders: &state.Orders{},
	}
	keys := slices.Concat(base.Tasks.Keys(), fleet.Tasks.Keys())
	slices.SortFunc(keys, manifest.Key.Compare)
	for _, key := range slices.Compact(keys) {
		sides := diff.Sides{Key: key}
		if task := base.Tasks.Get(key); task != nil {
			sides = diff.Applied("acme", task)
		}
		if sides.Desired = fleet.Tasks.Get(key); sides.Desired != nil {
			sides.Allowed, input.Pins[sides.Desired.Launch.Image] = sides.Desired.Egress, plan.Pin{Image: sides.Desired.Launch.Image}
		}
		input.Tasks = append(input.Tasks, diff.Compare(substrate.OwnerMark("acme"), sides))
	}
	return plan.Gate(fleet, input, plan.Build(input), verdicts)
}

func changesOf(p *plan.Plan) string {
	var lines []string
	for _, change := range p.Changes {
		line := fmt.Sprint(change.Action, " ", change.Name)
		for _, target := range change.Egress.Added {
			line += " +" + target[:1]
		}
		for _, target := range change.Egress.Removed {
			line += " -" + target[:1]
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "; ")
}

func TestWhatIsPlannedAndWhatIsAllowed(t *testing.T) {
	frozen := plan.Verdicts{Freeze: "a release"}
	against := func(name string, severity plan.Severity) plan.Verdicts {
		key := manifest.Key{Kind: manifest.KindTask, Atespace: "default", Name: name}
		return plan.Verdicts{Findings: []plan.Violation{{Rule: "rule", Severity: severity, Object: &key}}}
	}
	both, bothChanges := specs{"gw": hostsAC, "two": "command: [new]"}, "update one +c -b; restart two"
	allOrNothing := against("two", plan.Deny)
	allOrNothing.AllOrNothing = true
	for name, test := range map[string]struct {
		edits                     specs
		verdicts                  plan.Verdicts
		planned, allowed, refusal string
	}{
		"no edit":                  {},
		"a new task":               {specs{"new": "gateway: {name: gw}"}, plan.Verdicts{}, "create new +a +b", "create new +a +b", ""},
		"a removal":                {specs{"one": ""}, plan.Verdicts{}, "retire one -a -b", "retire one -a -b", ""},
		"a host and a command":     {both, plan.Verdicts{}, bothChanges, bothChanges, ""},
		"a warning":                {both, against("two", plan.Warn), bothChanges, bothChanges, ""},
		"a rule against one task":  {both, against("two", plan.Deny), bothChanges, "update one +c -b", "rule"},
		"all or nothing":           {both, allOrNothing, bothChanges, "update one -b", "rule"},
		"a missing approval":       {both, against("one", plan.RequireApproval), bothChanges, "update one -b; restart two", "rule"},
		"a freeze":                 {both, frozen, bothChanges, "update one -b", plan.FreezeRule},
		"a frozen revocation":      {specs{"gw": hostA}, frozen, "update one -b", "update one -b", ""},
		"a denied revocation":      {specs{"gw": hostA}, against("one", plan.Deny), "update one -b", "update one -b", ""},
		"a frozen weaker protocol": {specs{"gw": passthroughA}, frozen, "update one +a -b", "update one -b", plan.FreezeRule},
	} {
		t.Run(name, func(t *testing.T) {
			p, refusal := judge(t, test.edits, test.verdicts), ""
			if violation := p.Refusal(); violation != nil {
				refusal = violation.Rule
			}
			want, got := []string{test.planned, test.allowed, test.refusal}, []string{changesOf(p), changesOf(p.Allowed), refusal}
			if difference := cmp.Diff(want, got); difference != "" {
				t.Errorf("planned, allowed and refused by (-want +got):\n%s", difference)
			}
		})
	}
}

func TestRemovingEveryTaskIsGuarded(t *testing.T) {
	if p := judge(t, specs{"one": "", "two": ""}, plan.Verdicts{}); p.Violation(plan.PruneRule) == nil || !p.Emptied {
		t.Errorf("the violations are %v", p.Violations)
	}
}

func TestAnApprovalCoversOneChangeExactly(t *testing.T) {
	verdicts := plan.Verdicts{Findings: []plan.Violation{{Rule: "rule", Severity: plan.RequireApproval}}}
	verdicts.Approvals = state.Approvals{{ID: judge(t, specs{"gw": hostsAC}, verdicts).Approvals[0].ID, By: "lead"}}
	if p := judge(t, specs{"gw": hostsAC}, verdicts); !p.Approvals[0].Used || changesOf(p.Allowed) != "update one +c -b" {
		t.Errorf("the approved change gives %q", changesOf(p.Allowed))
	}
	if p := judge(t, specs{"gw": hostsAC, "two": "command: [new]"}, verdicts); len(p.Unapproved()) != 1 || changesOf(p.Allowed) != "update one +c -b" {
		t.Errorf("beside another change it gives %q", changesOf(p.Allowed))
	}
	larger := specs{"gw": strings.Replace(hostsAC, "]", ", d.example.com]", 1)}
	if p := judge(t, larger, verdicts); p.Approvals[0].Used || changesOf(p.Allowed) != "update one -b" {
		t.Errorf("a larger change gives %q", changesOf(p.Allowed))
	}
}
