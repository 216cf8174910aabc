package policy

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/interpreter"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
)

// subject is what a rule is asked about.
type subject struct {
	object manifest.Object
	record *record
}

// ResolveName has one answer, since a rule has one variable.
func (s *subject) ResolveName(string) (any, bool) { return s.record, true }

func (s *subject) Parent() interpreter.Activation { return nil }

// evaluation runs the rules for one kind.
type evaluation struct {
	*check
	programs []*program
	// tooCostly marks the rules that hit the limit. Trying each further object would take hours.
	tooCostly []atomic.Bool
	// isLate says that the time ran out before some rule was asked.
	isLate *atomic.Bool
}

const itemsPerBatch = 256

func evaluate[T any](c *check, kind manifest.Kind, items []T, describe func(T) subject) {
	e := evaluation{c, c.programs[kind], make([]atomic.Bool, len(c.programs[kind])), &atomic.Bool{}}
	if len(e.programs) == 0 {
		return
	}
	batches := slices.Collect(slices.Chunk(items, itemsPerBatch))
	found := make([][]plan.Violation, len(batches))
	// No batch fails, and the context never ends.
	_ = parallel.Each(context.Background(), len(batches), runtime.GOMAXPROCS(0), func(i int) error {
		for _, item := range batches[i] {
			found[i] = e.judge(found[i], new(describe(item)))
		}
		return nil
	})
	violations := slices.Concat(found...)
	if e.isLate.Load() {
		violations = []plan.Violation{{
			Rule: plan.RulesRule, Severity: plan.Deny, Position: manifest.Position{File: e.programs[0].File},
			Message: fmt.Sprintf("the rules take more than %s to check; simplify their conditions", c.TimeLimit),
		}}
	}
	for i, p := range e.programs {
		if e.tooCostly[i].Load() {
			// Which objects were reached before the rule was stopped is a matter of chance.
			violations = append(slices.DeleteFunc(violations, func(v plan.Violation) bool { return v.Rule == p.Name }), plan.Violation{
				Rule: p.Name, Severity: plan.Deny, Position: p.Position,
				Message: fmt.Sprintf("the rule cannot be evaluated: it takes more than %d steps for one %s", maxCost, kind),
			})
		}
	}
	c.violations = append(c.violations, violations...)
}

func (e evaluation) judge(violations []plan.Violation, s *subject) []plan.Violation {
	for i, p := range e.programs {
		if time.Now().After(e.deadline) {
			e.isLate.Store(true)
			break
		}
		exempt, note := e.exemption(p.Name, s.object)
		if exempt || e.tooCostly[i].Load() {
			continue
		}
		result, _, err := p.Eval(s)
		if cancelled, ok := errors.AsType[interpreter.EvalCancelledError](err); ok && cancelled.Cause == interpreter.CostLimitExceeded {
			e.tooCostly[i].Store(true)
		} else if err != nil {
			violations = append(violations, plan.Violation{
				Rule: p.Name, Severity: plan.Deny, Object: new(s.object.Key), Position: s.object.Position, Message: p.failure(err) + note,
			})
		} else if result != types.False {
			violations = append(violations, e.violation(p.Rule, s.object.Key, p.causeOf(s), p.message()+note))
		}
	}
	return violations
}

func (p *program) message() string {
	if p.Message != "" {
		return p.Message
	}
	return "breaks the rule: " + strings.Join(strings.Fields(p.Expression), " ")
}

func (p *program) failure(err error) string {
	message := fmt.Sprintf("the rule at %s:%d cannot be evaluated: %.200s", p.File, p.Line, err)
	if strings.HasPrefix(err.Error(), "no such key") {
		message += ` (for a label that may be missing, write labels[?"NAME"].orValue(""))`
	}
	return message
}
