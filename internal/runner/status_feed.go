package runner

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/axsync/axsync/launch"
)

// shortestBeat bounds what a follower can make the runner do.
const shortestBeat = 100 * time.Millisecond

// serveStatus answers once, or for a follower until the status is final or ctx ends.
func (t *task) serveStatus(ctx context.Context, evicted *eviction) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var beats <-chan time.Time
		if beat, _ := time.ParseDuration(r.FormValue("beat")); beat > 0 {
			beats = time.Tick(max(beat, shortestBeat))
		}
		w.Header().Set("Content-Type", "application/json")
		// An answer can outlive a move in a snapshot, so its worker counts only at first.
		for worker := r.FormValue("worker"); ; worker = "" {
			changed, warned := t.changed.Next(), evicted.changed.Next()
			status := t.report()
			if status.Evicted = evicted.threatens(worker); status.Evicted {
				status.Conditions = workerLeaving.add(status.Conditions, "a loop moves the task, or else `axsync suspend` and `resume` do")
			}
			goesOn := r.FormValue("follow") == "true" && !status.IsFinal() && ctx.Err() == nil
			if goesOn {
				w.Header().Set(launch.FollowHeader, "true")
			}
			if json.NewEncoder(w).Encode(status) != nil || !goesOn || http.NewResponseController(w).Flush() != nil {
				return
			}
			select {
			case <-changed:
			case <-warned:
			case <-beats:
			case <-ctx.Done():
				return
			case <-r.Context().Done():
				return
			}
		}
	}
}
