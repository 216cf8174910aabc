package runner

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/internal/runner/durable"
	"github.com/axsync/axsync/launch"
)

const (
	runRecordName = "run.json"
	// clockTick is for a sandbox that can be frozen.
	clockTick = time.Second
	// timeSaveInterval bounds the time that a crash gives back to a task with a limit.
	timeSaveInterval = 10 * time.Second
	// maxEmptied keeps the record within the store's reserve.
	maxEmptied = 32
)

// runRecord is what a run carries from boot to boot.
type runRecord struct {
	Run    string `json:"run"`
	Number int    `json:"number,omitempty"`
	// Emptied are the fresh Runs that have begun, so that a move back to one empties nothing.
	Emptied []string      `json:"emptied,omitempty"`
	Spent   time.Duration `json:"spent,omitempty"`
	Usage   launch.Usage  `json:"usage,omitzero"`
	// Began is when the command first started.
	Began time.Time `json:"began,omitzero"`
	// Started is set from the command's start until the signal of a stop ends it.
	Started *startRecord `json:"started,omitempty"`
	// Ended is set once the command has exited or the start has failed.
	Ended *launch.Status `json:"ended,omitempty"`
}

type startRecord struct {
	// Machine is the value of launch.MachineVariable.
	Machine string `json:"machine,omitempty"`
	// ExitAtStop is the code with which the command exited after it was told to stop.
	ExitAtStop *int `json:"exitAtStop,omitempty"`
}

// beginRun takes up this Run's record, or starts one.
func (t *task) beginRun() error {
	last, err := durable.Load[*runRecord](t.store, runRecordName)
	if err != nil {
		return err
	}
	next := runRecord{Run: t.Run, Number: t.number()}
	if last != nil {
		next.Emptied = last.Emptied
	}
	mustEmpty := t.Fresh && !slices.Contains(next.Emptied, t.Run)
	t.isNewRun = last != nil && last.Run != t.Run
	if t.isNewRun {
		if err := t.shelveOutput(max(last.Number, 1)); err != nil {
			return err
		}
	}
	switch {
	case last != nil && last.Run == t.Run:
		t.record = last
		return nil
	case last == nil:
		// This run's agent may have deleted the record, and its work must not go for that.
		if entries, _ := os.ReadDir(t.path(launch.DurableDir)); t.Fresh && len(entries) > 1 {
			t.note(notEmptied, launch.StoreName+"/"+runRecordName+" is missing; ask for a fresh run again")
		}
	case mustEmpty:
		if err := t.store.Discard(t.keptWhenFresh()...); err != nil {
			return err
		}
		if err := t.store.Flush(); err != nil {
			return err
		}
	}
	if mustEmpty {
		next.Emptied = append(next.Emptied[max(0, len(next.Emptied)+1-maxEmptied):], t.Run)
	}
	// A move back to an earlier run must not find that run's note.
	if last != nil {
		_ = os.Remove(t.store.Path(exitNoteName))
	}
	if err := durable.Save(t.store, runRecordName, next); err != nil {
		return err
	}
	t.record = &next
	return nil
}

// amend changes the record and saves it. Only a failure to save the end is reported:
// the rest is saved again with the next change.
func (t *task) amend(change func(*runRecord)) error {
	t.recordMu.Lock()
	defer t.recordMu.Unlock()
	change(t.record)
	return durable.Save(t.store, runRecordName, t.record)
}

// restoreRecord puts back a record that the agent removed or damaged, or that lacks its end.
func (t *task) restoreRecord() {
	t.recordMu.Lock()
	defer t.recordMu.Unlock()
	found, _ := durable.Load[*runRecord](t.store, runRecordName)
	if found == nil || found.Run != t.Run || found.Ended == nil && t.record.Ended != nil {
		_ = durable.Save(t.store, runRecordName, t.record)
	}
}

func (t *task) spend(usage launch.Usage) (sum launch.Usage) {
	_ = t.amend(func(r *runRecord) {
		r.Usage.PromptTokens += usage.PromptTokens
		r.Usage.CompletionTokens += usage.CompletionTokens
		sum = r.Usage
	})
	t.update(func(s *launch.Status) { s.Usage = sum })
	return sum
}

// keepTime returns when ctx ends or the time limit is reached, and reports which. It counts
// in ticks, so that the time for which a sandbox is frozen in a snapshot is left out.
func (t *task) keepTime(ctx context.Context, spent time.Duration) (reached bool) {
	save := func() { _ = t.amend(func(r *runRecord) { r.Spent = spent }) }
	defer save()
	tick := timeSaveInterval
	if os.Getenv(launch.StopVariable) == "" {
		tick = clockTick
	}
	ticksPerSave := int(timeSaveInterval / tick)
	for ticks := 1; ctx.Err() == nil; ticks++ {
		if spent >= t.Spec.TimeLimit {
			return true
		}
		start := time.Now()
		_ = parallel.Pause(ctx, min(tick, t.Spec.TimeLimit-spent))
		spent += min(time.Since(start), 2*tick)
		if ticks%ticksPerSave == 0 {
			save()
		}
	}
	return false
}
