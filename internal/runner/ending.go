package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"syscall"
	"time"

	"github.com/axsync/axsync/internal/runner/durable"
	"github.com/axsync/axsync/launch"
)

const (
	// exitNoteName holds the end of a run until that and the run's files are on disk.
	exitNoteName = "exit.json"
	killedCode   = 128 + int(syscall.SIGKILL)
	// reapWait is how long a killed command may take to be gone.
	reapWait = time.Second
)

var errFilledDisk = errors.New("stopped because it filled the disk")

// ending is how a command or an agent ended.
type ending struct {
	code    int
	message string
}

type exitNote struct {
	Run    string        `json:"run"`
	Status launch.Status `json:"status"`
	// Machine is the value of launch.MachineVariable when the note was written.
	Machine string `json:"machine,omitempty"`
}

// Ended reads how a run ended from the volume of a task that is not running. It writes
// nothing, and returns nil for a run that has not ended.
func Ended(volume, run string) *launch.Status {
	store, found := durable.Find(volume)
	if !found {
		return nil
	}
	record, _ := durable.Load[runRecord](store, runRecordName)
	if record.Run == run && record.Ended != nil {
		return record.Ended
	}
	note, _ := durable.Load[*exitNote](store, exitNoteName)
	if note != nil && note.Run == run {
		return &note.Status
	}
	return nil
}

// takeUpEnd reports whether an earlier boot ended this run.
func (t *task) takeUpEnd() bool {
	if t.record == nil {
		return false
	}
	if t.record.Ended != nil {
		t.status = *t.record.Ended
		return true
	}
	note, _ := durable.Load[*exitNote](t.store, exitNoteName)
	if note == nil || note.Run != t.Run {
		return false
	}
	t.status = note.Status
	if note.Machine != os.Getenv(launch.MachineVariable) {
		t.note(filesUnsure, "check its results")
	}
	status := t.snapshot()
	t.storing.Go(func() { t.storeEnd(status) })
	return true
}

// noteEnd makes an end count, also if the sandbox is killed the next moment. It does not
// wait for the disk, which other tasks may keep busy.
func (t *task) noteEnd(stage launch.Stage, how ending) (launch.Status, error) {
	status := t.snapshot()
	status.Stage, status.ExitCode, status.Message, status.FinishedAt = stage, how.code, how.message, time.Now().UTC()
	if t.record == nil {
		return status, nil
	}
	status.HasOutput = t.hasOutput()
	if (how.code != 0 || stage == launch.StartFailed) && (t.filledDisk.Load() || t.store.IsFull()) {
		status.Conditions = diskFull.add(status.Conditions, "make room, or use `axsync rerun --fresh`")
		status.Message = cmp.Or(status.Message, diskFull.explanation)
	}
	if durable.Jot(t.store, exitNoteName, exitNote{t.Run, status, os.Getenv(launch.MachineVariable)}) == nil {
		return status, nil
	}
	// The record has room set aside.
	return status, t.amend(func(r *runRecord) { r.Ended = new(status) })
}

// end reports the end of the run, once no later boot would start it again.
func (t *task) end(stage launch.Stage, how ending) {
	how = t.blameMemory(how)
	if t.filledDisk.Load() && how.code != 0 {
		how.message = errFilledDisk.Error()
	}
	if how.message != "" {
		t.say(how.message)
	}
	status, err := t.noteEnd(stage, how)
	if err != nil {
		status.Conditions = exitNotRecorded.add(status.Conditions, err.Error())
	}
	t.update(func(s *launch.Status) { *s = status })
	t.endLog()
	if t.record != nil {
		status := t.snapshot()
		t.storing.Go(func() { t.storeEnd(status) })
	}
}

// storeEnd puts the run's files on disk, and then the record that vouches for them.
func (t *task) storeEnd(status launch.Status) {
	if t.store.Flush() == nil && t.amend(func(r *runRecord) { r.Ended = &status }) == nil {
		_ = os.Remove(t.store.Path(exitNoteName))
	}
}

func (t *task) fail(err error) { t.end(launch.StartFailed, ending{message: t.explain(err)}) }

// noteStart says why the command starts again, unless the signal of a stop ended it.
func (t *task) noteStart() {
	machine := os.Getenv(launch.MachineVariable)
	switch last := t.record.Started; {
	case last == nil:
	case last.ExitAtStop != nil:
		t.note(exitedAtStop, fmt.Sprintf("it had exited with code %d", *last.ExitAtStop))
	case last.Machine != machine:
		t.note(machineCrashed, "it may have ended before that")
	default:
		t.note(interrupted, "it had not ended")
	}
	_ = t.amend(func(r *runRecord) {
		r.Began, r.Started = cmp.Or(r.Began, time.Now().UTC()), &startRecord{Machine: machine}
	})
}

// stopCommand ends the task's processes. If the command exits meanwhile, that is the end of
// its run only when it and its process group ignore SIGTERM, so that the stop cannot be the cause.
func (t *task) stopCommand() {
	unfinished := t.started != nil && !t.hasEnded()
	deaf := unfinished && t.started.Ignores(syscall.SIGTERM)
	t.supervisor.Stop(t.stopGrace)
	if !unfinished {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), reapWait)
	defer cancel()
	switch code, err := t.started.Wait(ctx); {
	case err != nil || code == killedCode || code == 128+int(syscall.SIGTERM):
		_ = t.amend(func(r *runRecord) { r.Started = nil })
	case deaf:
		t.end(launch.Exited, ending{code: code})
	default:
		_ = t.amend(func(r *runRecord) { r.Started.ExitAtStop = &code })
	}
}

// serveDiskFull kills the task's processes for the embedded runtime, and so fails the run.
func (t *task) serveDiskFull(cancelWork context.CancelFunc) http.HandlerFunc {
	return func(http.ResponseWriter, *http.Request) {
		t.filledDisk.Store(true)
		cancelWork()
		if t.supervisor != nil {
			t.supervisor.Stop(0)
		}
	}
}
