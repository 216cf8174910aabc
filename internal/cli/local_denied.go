package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/internal/runtime/gateway"
	"github.com/axsync/axsync/internal/runtime/local"
)

func (a *app) deniedCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "denied [TASK]",
		Short:   "List what tasks were refused, and what would allow it",
		Long:    "List what tasks were refused, and what would allow it. The tasks chose these\nnames, so allow only those that you expect.",
		Example: "  axsync local denied triage",
		Args:    cobra.MaximumNArgs(1),
		RunE:    atHome(a.listDenials),
	}
}

func (a *app) listDenials(ctx context.Context, home local.Home, args []string) error {
	if slices.Contains(args, "") {
		return errEmptyName
	}
	denials, err := local.Denials(ctx, home)
	if err != nil {
		return err
	}
	denials = slices.DeleteFunc(denials, func(d gateway.Denial) bool {
		isNamed := len(args) == 0 || args[0] == d.Task || args[0] == d.Atespace+"/"+d.Task
		return !isNamed || a.fleet.atespace != "" && d.Atespace != a.fleet.atespace
	})
	rows := [][]string{{"TASK", "TARGET", "COUNT", "LAST", "REASON"}}
	var tasks []string
	byTask := map[string][]gateway.Denial{}
	for _, d := range denials {
		task, reason := d.Atespace+"/"+d.Task, d.Message
		if d.AllowedNow {
			reason += " (allowed now)"
		}
		rows = append(rows, []string{task, d.Target(), strconv.FormatInt(d.Count, 10), d.Last.Local().Format(time.DateTime), reason})
		tasks, byTask[task] = append(tasks, task), append(byTask[task], d)
	}
	none := "No refusal is recorded."
	if len(args) > 0 {
		none = fmt.Sprintf("No refusal is recorded for a task named %q.", args[0])
	}
	lines := columns(rows, none)
	for _, task := range slices.Compact(tasks) {
		lines = append(lines, adviceLines(task, byTask[task])...)
	}
	return a.printLines(listOf(denials), lines)
}

func adviceLines(task string, denials []gateway.Denial) (lines []string) {
	var allowlist, rules, requests, fixes []string
	taken := map[string]bool{}
	for _, d := range denials {
		if d.Fix != "" {
			fixes = append(fixes, d.Target()+": "+d.Fix)
		}
		if d.Requests != "" && !slices.Contains(requests, d.Requests) {
			requests = append(requests, d.Requests)
		}
		if d.Allow == nil || taken[d.Allow.Target] {
			continue
		}
		taken[d.Allow.Target] = true
		rules = append(rules, d.Allow.Rule)
		if d.Allow.Allowlist == "" {
			fixes = append(fixes, d.Target()+": an allowlist cannot say this protocol on this port; a list of rules can")
		} else {
			allowlist = append(allowlist, d.Allow.Allowlist)
		}
	}
	section := func(title string, items []string) {
		if len(items) > 0 {
			lines = append(lines, "", fmt.Sprintf(title, task))
		}
		for _, item := range items {
			lines = append(lines, "  "+item)
		}
	}
	section("If the Gateway of %s has an allowlist, add to spec.egress.allowlist.hosts:", allowlist)
	section("If the Gateway of %s has a list of rules, add to spec.egress:", rules)
	section("In the entry of gateways that has the host's rules for %s, add to requests:", requests)
	section("Also for %s:", slices.Compact(slices.Sorted(slices.Values(fixes))))
	return lines
}
