package policy_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/policy"
)

func TestWhichChangesLoosenAPolicyAndWhoMustAgree(t *testing.T) {
	const (
		rule   = "rules: [{name: r, for: Task, requireApproval: task.debug, approvers: [sec]}]"
		owner  = "owners: [{paths: [a], atespaces: [a], approvers: [team]}]"
		freeze = "freezes: [{name: f, days: [Mon], reason: r}]"
	)
	edit := func(text, old, next string) string { return strings.Replace(text, old, next, 1) }
	for _, c := range []struct{ before, after, want string }{
		{rule, rule, ""},
		{"", rule, "add rule r"},
		{rule, "", "remove rule r [[sec]]"},
		{rule, edit(rule, "task.debug", "task.suspend"), "change rule r: its condition [[sec]]"},
		{rule, edit(rule, "[sec]", "[sec, x]"), "change rule r: approvers +x [[sec]]"},
		{edit(rule, "[sec]", "[sec, x]"), rule, "change rule r: approvers -x"},
		{rule, edit(rule, ", approvers: [sec]", ""), "change rule r: approvers +boss -sec [[sec]]"},
		{rule, edit(rule, "}", ", message: m}"), "change rule r: its message"},
		{rule, "rules: [{name: r, for: Task, warn: task.debug}]", "change rule r: requireApproval → warn, approvers +boss -sec [[sec]]"},
		{rule, rule + ", exemptions: [{name: e, rule: r, match: {name: x}, reason: r}]", "add exemption e: from r [[sec]]"},
		{rule + ", exemptions: [{name: e, rule: r, match: {name: x}, reason: r}]", rule, "remove exemption e: from r"},
		{"", "builtin: {anyHost: off}", "change builtin anyHost: warn → off [[boss]]"},
		{"", "builtin: {anyHost: deny}", "change builtin anyHost: warn → deny"},
		{"", "allowedHosts: []", "add allowedHosts"},
		{"allowedHosts: []", "", "remove allowedHosts [[boss]]"},
		{"allowedHosts: [a.com]", "allowedHosts: [a.com, b.com]", "change allowedHosts: +b.com [[boss]]"},
		{"allowedRegistries: [a.com, b.com]", "allowedRegistries: [a.com]", "change allowedRegistries: -b.com"},
		{"budgets: [{atespace: a, tasks: 2}]", "budgets: [{atespace: a, tasks: 3}]", "change budget of a [[boss]]"},
		{"budgets: [{atespace: a, tasks: 2}]", "budgets: [{atespace: a, tasks: 1, cpu: 1}]", "change budget of a"},
		{"", freeze, "add freeze f"},
		{freeze, edit(freeze, "Mon", "Tue"), "change freeze f [[boss]]"},
		{"", owner, "add owners of a: +a +team"},
		{owner, edit(owner, "atespaces: [a]", "atespaces: [a, b]"), "change owners of a: +b [[boss] [team]]"},
		{owner, edit(owner, ", approvers: [team]", ""), "change owners of a: -team [[boss] [team]]"},
		{owner, "", "remove owners of a: -a -team [[boss] [team]]"},
	} {
		t.Run(c.want, func(t *testing.T) {
			before, after := loadFleet(t, "policy: {approvers: [boss], "+c.before+"}", ""), loadFleet(t, "policy: {approvers: [boss], "+c.after+"}", "")
			var got []string
			for _, change := range policy.Compare(before.Settings.Policy, after.Settings.Policy) {
				testbed.Equal(t, change.Loosens, change.Approvers != nil)
				got = append(got, strings.TrimSuffix(fmt.Sprint(change, change.Approvers), " []"))
			}
			testbed.Equal(t, strings.Join(got, "; "), c.want)
		})
	}
}

func TestNobodyMakesThemselvesAnApprover(t *testing.T) {
	const (
		open   = "rules: [{name: r, for: Task, requireApproval: task.debug}]"
		decoys = "rules: [{name: approvers, for: Task, requireApproval: 'false', approvers: [me]}, {name: owners, for: Task, requireApproval: 'false', approvers: [me]}]"
	)
	for _, c := range []struct{ before, after, want string }{
		{"", "approvers: [me]", "[]"},
		{open, open + ", approvers: [me]", "[[]]"},
		{"builtin: {debug: requireApproval}", "builtin: {debug: requireApproval}, approvers: [me]", "[[]]"},
		{decoys + ", approvers: [boss]", decoys + ", approvers: [me]", "[[boss]]"},
		{decoys + ", approvers: [boss], owners: [{paths: [a], atespaces: [a]}]", decoys + ", approvers: [boss]", "[[boss]]"},
	} {
		before, after := loadFleet(t, "policy: {"+c.before+"}", ""), loadFleet(t, "policy: {"+c.after+"}", "")
		changes := policy.Compare(before.Settings.Policy, after.Settings.Policy)
		if len(changes) != 1 || fmt.Sprint(changes[0].Approvers) != c.want || changes[0].Loosens != (c.want != "[]") {
			t.Errorf("%s to %s: want the approvers %s, got %#v", c.before, c.after, c.want, changes)
		}
	}
}

func TestAFolderDefinesObjectsOnlyInItsAtespaces(t *testing.T) {
	const config = `policy: {owners: [{paths: ["a.*"], atespaces: ["a-*"]}, {paths: [other], atespaces: [b]}]}`
	testbed.Equal(t, checkAll(t, config, object("Task", "t, atespace: a-1", "")), nil)
	testbed.Equal(t, brief(checkAll(t, config, object("Task", "t, atespace: b", "")+object("Workspace", "w", ""))), []string{"deny owners t:1", "deny owners w:3"})
}

func TestRulesThatAreSlowTogetherDenyThePlan(t *testing.T) {
	const ten = "[0,1,2,3,4,5,6,7,8,9]"
	rules, fleet := load(t, "tasks: [{match: {name: t}, matrix: {count: 5000}}]\npolicy: {rules: [{name: slow, for: Task, deny: '"+
		fmt.Sprintf("%s.exists(a, %[1]s.exists(b, %[1]s.exists(c, %[1]s.exists(d, a+b+c+d < 0))))", ten)+"'}]}", object("Task", "t", ""))
	rules.TimeLimit = 20 * time.Millisecond
	found := rules.CheckObjects(fleet, nil, now)
	testbed.Equal(t, brief(found), []string{"deny rules :0"})
	mentions(t, found, "take more than 20ms")
}
