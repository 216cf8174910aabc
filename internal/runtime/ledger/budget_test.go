package ledger

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/substrate/extras"
)

func limits() egress.Meter { return egress.Meter{TokensPerRun: 100, TokensPerDay: 250} }

// call returns the start of its refusal.
func (r *rig) call(run *Run, tokens int64) string {
	charge, err := run.Admit(r.t.Context(), limits, 1)
	if err != nil {
		return err.Error()[:9]
	}
	charge.Sent(1)
	charge.Settle("m", &extras.Tokens{Output: tokens})
	return ""
}

func (r *rig) usage() (lines []string) {
	usage, err := r.Usage(&extras.ListUsageRequest{})
	testbed.Check(r.t, err)
	for _, s := range usage.Spendings {
		lines = append(lines, fmt.Sprintf("run %d %q: %d calls, %d+%d tokens, %d refused", s.Run, s.Model, s.Calls, s.Tokens.Output, s.Tokens.Estimated, s.Refused))
	}
	return lines
}

func TestBudgetsHoldOverRestartsRunsAndDays(t *testing.T) {
	r := newRig(t)
	var got []string
	for _, run := range []int{1, 1, 1, 2, 2, 3, 3} {
		got = append(got, r.call(r.run("a/one", run), 60))
		r.restart()
	}
	r.elapsed.Add(int64(day))
	_, spent := r.run("a/one", 3).Standing()
	got = append(got, string(spent[:9]), r.call(r.run("a/one", 3), 60), r.call(r.run("a/one", 3), 60))
	same(t, got, []string{"", "", "the run's", "", "", "", "the day's", "the day's", "", "the run's"})
}

func TestACallInFlightAtAKillIsChargedItsEstimate(t *testing.T) {
	r := newRig(t)
	run := r.run("a/one", 1)
	r.call(run, 5)
	charge, err := run.Admit(t.Context(), limits, 1)
	testbed.Check(t, err)
	charge.Sent(95)
	same(t, r.usage(), []string{`run 1 "m": 1 calls, 5+0 tokens, 0 refused`})

	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := run.Admit(impatient, limits, 1); !errors.Is(err, context.Canceled) {
		t.Errorf("a call that the open one may leave no room for did not wait: %v", err)
	}

	testbed.Check(t, r.db.Close())
	r.openIn(r.dir)
	same(t, r.call(r.run("a/one", 1), 1), "the run's")
	same(t, r.usage(), []string{`run 1 "": 1 calls, 0+95 tokens, 1 refused`, `run 1 "m": 1 calls, 5+0 tokens, 0 refused`})
}

func TestSumsOutlastAFailingDisk(t *testing.T) {
	r := newRig(t)
	run := r.run("a/one", 1)
	_, err := r.db.Exec(`CREATE TRIGGER full BEFORE UPDATE ON facts BEGIN SELECT raise(FAIL, 'full'); END`)
	testbed.Check(t, err)
	same(t, []string{r.call(run, 100), r.call(run, 1)}, []string{"", "the run's"})
	same(t, r.usage(), nil)
	_, err = r.db.Exec(`DROP TRIGGER full`)
	testbed.Check(t, err)
	same(t, r.usage(), []string{`run 1 "": 0 calls, 0+0 tokens, 1 refused`, `run 1 "m": 1 calls, 100+0 tokens, 0 refused`})
}

func TestTrajectoriesAreBoundedAndPrivate(t *testing.T) {
	r := newRig(t)
	r.trajectories.maxRun, r.trajectories.maxTask = 250, 500
	line := `"` + strings.Repeat("x", 97) + "\"\n"
	r.run("a/quiet", 1).Keep([]byte(line))
	for i := range 20 {
		r.run("a/noisy", 1+i/5).Keep([]byte(line))
	}
	files, err := filesIn(r.trajectories.dir)
	testbed.Check(t, err)
	var got []string
	for _, file := range files {
		info, err := os.Stat(file.path)
		testbed.Check(t, err)
		got = append(got, fmt.Sprint(filepath.Base(filepath.Dir(file.path)), " ", file.run(), " ", info.Mode()))
	}
	slices.Sort(got)
	same(t, got, []string{"noisy 3 -rw-------", "noisy 4 -rw-------", "quiet 1 -rw-------"})
	part, err := r.Trajectory(&extras.GetTrajectoryRequest{Task: "a/noisy", Offset: 100})
	testbed.Check(t, err)
	same(t, fmt.Sprint(part.Run, string(part.Content)), "4"+line+fullMark)
	if _, err := r.Trajectory(&extras.GetTrajectoryRequest{Task: "a/../.."}); err == nil {
		t.Error("a path was taken for a task")
	}
}
