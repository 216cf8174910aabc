package telemetry

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/reconciler/web/view"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/sync"
)

func unreadable(time.Duration) (*view.Snapshot, error) { return nil, view.ErrUnnamed }

func scrapeHas(t *testing.T, metrics *Metrics, lines ...string) {
	t.Helper()
	answer := httptest.NewRecorder()
	metrics.Handler().ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, line := range lines {
		if !strings.Contains(answer.Body.String(), "\n"+line+"\n") {
			t.Errorf("no line %s in:\n%s", line, answer.Body)
		}
	}
}

func TestLagRunsFromTheOldestRevisionThatIsNotInSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		metrics := NewMetrics("v1", unreadable)
		metrics.Loaded(&sync.Loaded{Commit: "a"})
		time.Sleep(time.Minute)
		scrapeHas(t, metrics, "axsync_leader 0", "axsync_sync_lag_seconds 0", "axsync_target_readable 0")

		metrics.Leading(true)
		time.Sleep(2 * time.Second)
		metrics.Loaded(&sync.Loaded{Commit: "b"})
		time.Sleep(3 * time.Second)
		metrics.Report(sync.Report{Commit: "a", Stage: sync.Synced})
		metrics.Report(sync.Report{Commit: "b", Stage: sync.Incomplete})
		scrapeHas(t, metrics, "axsync_sync_lag_seconds 5")

		metrics.Report(sync.Report{Commit: "b", Stage: sync.Synced})
		time.Sleep(time.Minute)
		metrics.Report(sync.Report{Commit: "b", Stage: sync.Synced})
		scrapeHas(t, metrics, "axsync_sync_lag_seconds 0", "axsync_sync_duration_seconds_sum 5", "axsync_sync_duration_seconds_count 1")

		// The lead lapses with the state store, and then another replica turns out to have it.
		metrics.Leading(false)
		metrics.Loaded(&sync.Loaded{Commit: "c"})
		time.Sleep(7 * time.Second)
		scrapeHas(t, metrics, "axsync_sync_lag_seconds 7")
		metrics.Leading(false)
		scrapeHas(t, metrics, "axsync_sync_lag_seconds 0")
	})
}

func TestFailuresAreCountedByCause(t *testing.T) {
	metrics, result := NewMetrics("v1", unreadable), &apply.Result{}
	for _, err := range []error{
		&substrate.Error{Code: codes.ResourceExhausted}, &substrate.Error{Code: codes.PermissionDenied},
		substrate.ErrUnreachable, apply.ErrHalted, errors.New("odd"), apply.ErrNotReached,
	} {
		result.Outcomes = append(result.Outcomes, apply.Outcome{Err: fmt.Errorf("a task: %w", err)})
	}
	metrics.Report(sync.Report{Stage: sync.Incomplete, Result: result})
	for _, cause := range []string{"capacity", "permission", "unavailable", "rollout_halted", "other"} {
		scrapeHas(t, metrics, fmt.Sprintf("axsync_errors_total{cause=%q} 1", cause))
	}
}
