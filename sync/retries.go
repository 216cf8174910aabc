package sync

import (
	"slices"
	"strings"
	"time"

	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
)

const (
	firstDelay = time.Second
	maxDelay   = 5 * time.Minute
	// stubbornAfter is how many heals in a row make drift a failure.
	stubbornAfter = 3
)

// schedule is when a repeated job is next due, later after each failure in a row.
type schedule struct {
	due      time.Time
	failures int
}

const (
	maxOutageDelay    = time.Minute
	maxNarrowingDelay = 2 * time.Second
)

func (s *schedule) isDue() bool { return !time.Now().Before(s.due) }

func (s *schedule) after(err error, interval, longestDelay time.Duration) time.Duration {
	if err == nil {
		s.failures = 0
	} else {
		s.failures++
		interval = min(delayAfter(s.failures), longestDelay)
	}
	s.due = time.Now().Add(interval)
	return interval
}

func delayAfter(attempts int) time.Duration {
	return min(firstDelay<<min(attempts-1, 16), maxDelay)
}

// retries remembers the tasks whose last change failed or may not last, so that each is
// tried ever more rarely without holding up the others.
type retries map[manifest.Key]*retry

type retry struct {
	attempts int
	due      time.Time
	// change is what was tried; nil when the task could not even be planned.
	change *plan.Change
	// failure is empty after a heal that worked.
	failure string
}

func whatDiffers(change *plan.Change) string {
	if change == nil {
		return ""
	}
	parts := slices.Clone(change.Drift)
	for _, field := range change.Fields {
		parts = append(parts, field.Path)
	}
	if change.Egress.Revokes() {
		parts = append(parts, "egress to revoke")
	}
	if len(parts) == 0 {
		return string(change.Action)
	}
	return strings.Join(parts, ", ")
}

// isWaiting reports whether the change was tried too recently. Another change does not wait.
func (r retries) isWaiting(change *plan.Change, now time.Time) bool {
	last := r[change.Key]
	return last != nil && now.Before(last.due) && whatDiffers(last.change) == whatDiffers(change)
}

// note counts an attempt, and returns how the task now stands.
func (r retries) note(key manifest.Key, change *plan.Change, failure string, now time.Time) *retry {
	next, what := &retry{attempts: 1, change: change, failure: failure}, whatDiffers(change)
	if last := r[key]; last != nil && (whatDiffers(last.change) == what || last.failure != "" && failure != "") {
		next.attempts = last.attempts + 1
	}
	if failure == "" && next.attempts >= stubbornAfter {
		next.failure = "does not converge: " + what
	}
	next.due, r[key] = now.Add(delayAfter(next.attempts)), next
	return next
}

func (r retries) due(now time.Time) []manifest.Key {
	var keys []manifest.Key
	for key, retry := range r {
		if !now.Before(retry.due) {
			keys = append(keys, key)
		}
	}
	return keys
}
