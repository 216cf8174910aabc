package sync

import (
	"context"
	"maps"
	"slices"

	"github.com/axsync/axsync/plan"
)

// findUnenforceable asks the target what it enforces, if any task needs more than Substrate v1.
func (r *Reconciler) findUnenforceable(ctx context.Context, _ Request, input *plan.Input) error {
	input.Unenforceable = map[string]bool{}
	for _, task := range input.Tasks {
		for _, setting := range task.Desired.ExtraSettings() {
			input.Unenforceable[setting] = true
		}
	}
	if len(input.Unenforceable) == 0 {
		return nil
	}
	enforced, err := r.Substrate.ExtraSettings(ctx)
	maps.DeleteFunc(input.Unenforceable, func(setting string, _ bool) bool { return slices.Contains(enforced, setting) })
	return err
}
