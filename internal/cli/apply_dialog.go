package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
)

func (r *applying) ask(ctx context.Context) error {
	head, err := r.planner.State.Head(ctx, r.planner.Owner())
	if err = cmp.Or(err, r.checkCommit(head)); err != nil {
		return err
	}
	if r.plan, err = r.planner.plan(ctx); err != nil {
		return err
	}
	r.agreed, r.agreedToHold = r.plan.Fingerprint(), r.plan.Held
	if r.output.isData() || report.IsTerminal(r.stderr) && !report.IsTerminal(r.stdout) {
		report.NewTerminal(r.stderr).Plan(r.plan)
	}
	if err := r.show(); err != nil || len(r.plan.Allowed.Changes) == 0 {
		return err
	}
	if refusalOf(r.plan) != nil {
		return r.confirm(ctx, "Apply the revocations, which nothing holds back?")
	}
	return r.confirm(ctx, "Apply these changes?")
}

func (a *app) confirm(ctx context.Context, question string) error {
	fmt.Fprintf(a.stderr, "\n%s [y/N] ", question)
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(a.stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case answer := <-answers:
		if answer != "y" && answer != "yes" {
			return errors.New("nothing was applied; answer yes, or give --yes")
		}
		return nil
	}
}

// show prints the plan once, and refuses one that removes too much.
func (r *applying) show() error {
	if !r.shown && !r.output.isData() {
		r.shown = true
		if err := r.print(nil, func(terminal *report.Terminal) { terminal.Plan(r.plan) }); err != nil {
			return err
		}
	}
	if guard := r.plan.Violation(plan.PruneRule); guard != nil {
		return refuse("nothing was applied: %s", guard.Message)
	}
	return nil
}

type applied struct {
	*plan.Plan
	Results []changeResult `json:"results"`
}

type changeResult struct {
	manifest.Key
	Action plan.Action `json:"action"`
	Error  string      `json:"error,omitempty"`
}

func (r *applying) printResult() error {
	result, data := r.result, applied{Plan: r.plan, Results: []changeResult{}}
	if result == nil {
		result = &apply.Result{}
	}
	for _, outcome := range result.Outcomes {
		entry := changeResult{Key: outcome.Key, Action: outcome.Change.Action}
		if outcome.Err != nil {
			entry.Error = outcome.Err.Error()
		}
		data.Results = append(data.Results, entry)
	}
	return r.print(data, func(terminal *report.Terminal) { terminal.Result(result) })
}
