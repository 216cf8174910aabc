package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/sync"
)

// dialog is what a person sees of a command that applies.
type dialog struct {
	*app
	once     *sync.Once
	progress *report.Progress
	// shown is the plan that was last printed.
	shown *plan.Plan
}

func (a *app) openDialog(ctx context.Context, once *sync.Once, lock sync.Lock, yes bool) *dialog {
	d := &dialog{app: a, once: once, progress: report.NewProgress(a.stderr)}
	once.Lock, once.Show, once.Progress = lock, d.show, d.progress.Set
	if !yes {
		once.Confirm = func(question string) error {
			if a.output.isData() || report.IsTerminal(a.stderr) && !report.IsTerminal(a.stdout) {
				a.terminal(a.stderr).Plan(d.shown)
			}
			return a.confirm(ctx, question)
		}
	}
	return d
}

// show prints only the first plan, since those that follow are the same or a part of it.
func (d *dialog) show(p *plan.Plan) error {
	isFirst := d.shown == nil
	d.shown = p
	if !isFirst || d.output.isData() {
		return nil
	}
	return d.print(nil, func(terminal *report.Terminal) { terminal.Plan(p) })
}

// end prints the result of a command that has returned err, and gives the command's error.
func (d *dialog) end(err error) error {
	d.progress.Stop()
	p, result := d.once.Plan, d.once.Result
	if p == nil {
		return err
	}
	d.seen.plan = p
	if printErr := d.printResult(); err != nil || printErr != nil || result == nil {
		return errors.Join(err, printErr)
	}
	if failed := result.Failed(); len(failed) > 0 {
		return errors.Join(exitOf(p, false), fmt.Errorf("%s failed; %s: %w", display.Count(len(failed), "change"), failed[0].Key, failed[0].Err))
	}
	return cmp.Or(d.once.Refused(), exitOf(p, false))
}

func (a *app) confirm(ctx context.Context, question string) error {
	if a.seen.fleet != nil && a.seen.fleet.isPiped() {
		return errPipedAnswer
	}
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

type applied struct {
	*plan.Plan
	Results []changeResult `json:"results"`
}

type changeResult struct {
	manifest.Key
	Action plan.Action `json:"action"`
	Error  string      `json:"error,omitempty"`
}

func (d *dialog) printResult() error {
	result, data := d.once.Result, applied{Plan: d.once.Plan, Results: []changeResult{}}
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
	return d.print(data, func(terminal *report.Terminal) { terminal.Result(result) })
}
