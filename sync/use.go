package sync

import (
	"context"
	"time"

	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/traffic"
)

const useTimeout = 5 * time.Second

// WithUse returns the plan with what the target's request log says of its revocations, or the
// plan itself if the target does not say. It is for a plan that is only read: no apply waits for it.
func (t Target) WithUse(ctx context.Context, p *plan.Plan) *plan.Plan {
	tasks, withUses := traffic.Losers(p)
	if len(tasks) == 0 {
		return p
	}
	ctx, cancel := context.WithTimeout(ctx, useTimeout)
	defer cancel()
	from := time.Now().UTC().Add(-traffic.Recent)
	seen, err := t.Substrate.Traffic(ctx, substrate.Scope{Tasks: tasks, Since: from}, withUses)
	if err != nil {
		return p
	}
	known := *p
	known.Use = traffic.NewLog(seen, from, time.Now().UTC()).Losses(p)
	return &known
}
