package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/internal/runner/activity"
	"github.com/axsync/axsync/internal/runner/durable"
	"github.com/axsync/axsync/internal/runner/process"
	"github.com/axsync/axsync/internal/runner/setup"
	"github.com/axsync/axsync/launch"
)

// timeLimitCode is also that of the timeout program.
const timeLimitCode = 124

// task is one boot of a run.
type task struct {
	options
	launch.Assignment
	metadataURL string
	activity    *activity.Monitor

	store durable.Store
	// record, log, supervisor and env are nil when the task failed before it had them.
	log        *durable.Log
	supervisor *process.Supervisor
	env        map[string]string
	// prepared is set once set-up has returned.
	prepared atomic.Pointer[setup.Job]
	// filesSettled ends once set-up will no longer put a copy in the place of the task's files.
	filesSettled context.Context
	settleFiles  context.CancelFunc

	saving      sync.Mutex
	rescueFails bool
	// started is the command, if there is one and it has started.
	started    *process.Process
	filledDisk atomic.Bool
	// storing waits for the end of the run to be on disk.
	storing sync.WaitGroup

	recordMu sync.Mutex
	record   *runRecord
	// isNewRun says that the volume had the record of another run.
	isNewRun bool

	mu      sync.Mutex
	status  launch.Status
	changed parallel.Broadcast
}

// work waits for what a task does. Its error means that ctx ended first.
type work func(ctx context.Context) (ending, error)

// openTask reads the volume before anything is served, so a finished run never shows as Preparing.
func openTask(ctx context.Context, o options, assignment launch.Assignment, metadataURL string) (*task, error) {
	t := &task{options: o, Assignment: assignment, metadataURL: metadataURL, activity: activity.NewMonitor(ctx)}
	t.status.Stage = launch.Preparing
	t.filesSettled, t.settleFiles = context.WithCancel(ctx)
	t.noteUnusedFields()
	err := t.open()
	switch {
	case t.takeUpEnd():
		t.endLog()
	case t.record == nil && durable.IsFull(err):
		// A failure that is not on the volume would not hold, so the boot fails and is tried again.
		return nil, errors.Join(err, t.store.Sweep())
	case err != nil:
		t.fail(&setup.StepError{Step: "preparing the task", Err: err})
	default:
		t.status.Usage = t.record.Usage
	}
	return t, nil
}

func (t *task) open() (err error) {
	if t.store, err = durable.Open(t.path(launch.DurableDir)); err != nil {
		return err
	}
	if err := t.beginRun(); err != nil {
		return err
	}
	log, err := durable.OpenLog(t.store)
	if err != nil {
		return err
	}
	log.EnterRun(t.number(), t.isNewRun)
	t.log = log
	if t.supervisor, err = process.NewSupervisor(log); err != nil {
		return err
	}
	t.env, err = t.environment()
	return err
}

// path places one of the sandbox's paths under the root.
func (t *task) path(inSandbox string) string { return filepath.Join(t.root, inSandbox) }

// run returns when the command has ended, could not start, or is to be stopped.
func (t *task) run(ctx context.Context) {
	defer t.settleFiles()
	if t.stage() != launch.Preparing {
		return
	}
	defer func() {
		if t.filledDisk.Load() && !t.hasEnded() {
			t.end(launch.Exited, ending{code: killedCode})
		}
	}()
	wait, err := t.start(ctx)
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		t.fail(err)
		return
	}
	tried := t.checkServers(ctx)
	began := cmp.Or(t.record.Began, time.Now().UTC())
	t.update(func(s *launch.Status) { s.Stage, s.Message, s.StartedAt = launch.Running, "", began })
	end, err := t.withinLimit(ctx, wait)
	if err != nil {
		return
	}
	// The last status is kept, so a short command gives the handshakes a moment.
	select {
	case <-tried:
	default:
		_, _ = t.noteEnd(launch.Exited, end) // end tries again, and reports
		select {
		case <-tried:
		case <-ctx.Done():
		case <-time.After(2 * time.Second):
		}
	}
	t.end(launch.Exited, end)
}

func (t *task) start(ctx context.Context) (work, error) {
	defer t.activity.Work()()
	t.log.EndLine()
	if err := t.setUp(ctx); err != nil {
		return nil, err
	}
	command := t.defaults()
	command.Args = t.command()
	switch hasTime := t.Spec.TimeLimit == 0 || t.record.Spent < t.Spec.TimeLimit; {
	case hasTime && len(command.Args) > 0:
		t.noteStart()
		started, err := t.supervisor.Start(command)
		if err != nil {
			return nil, &setup.StepError{Step: "starting the command", Err: err}
		}
		t.started = started
		return func(ctx context.Context) (ending, error) {
			code, err := started.Wait(ctx)
			return ending{code: code}, err
		}, nil
	case hasTime && t.Spec.Goal != "" && t.hasKnownModel():
		return func(ctx context.Context) (ending, error) {
			if err := t.pursue(ctx, t.Spec.Goal, command); err != nil {
				return ending{1, t.explain(&setup.StepError{Step: "working on the goal", Err: err})}, ctx.Err()
			}
			return ending{}, nil
		}, nil
	}
	return func(ctx context.Context) (ending, error) {
		<-ctx.Done()
		return ending{}, ctx.Err()
	}, nil
}

func (t *task) withinLimit(ctx context.Context, wait work) (ending, error) {
	if t.Spec.TimeLimit == 0 {
		return wait(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	reached := make(chan bool, 1)
	go func() {
		reached <- t.keepTime(ctx, t.record.Spent)
		cancel()
	}()
	end, err := wait(ctx)
	cancel()
	if <-reached && errors.Is(err, context.Canceled) {
		t.supervisor.Stop(t.stopGrace)
		return ending{timeLimitCode, fmt.Sprintf("%s of %s", launch.TimeLimitMessage, t.Spec.TimeLimit)}, nil
	}
	return end, err
}

// setUp does not wait for a step to notice a stop: set-up survives being cut off anywhere.
func (t *task) setUp(ctx context.Context) error {
	job := setup.Job{
		Assignment: t.Assignment, Root: t.root, Store: t.store, Supervisor: t.supervisor,
		Env: t.env, TrustBundle: t.trustBundle, CommandTimeout: t.setupTimeout,
		OnStep: func(step string) { t.update(func(s *launch.Status) { s.Message = step }) },
		OnKept: func(step, place string) {
			if !t.Spec.Sensitive {
				step += " (" + place + ")"
			}
			t.note(workKept, step)
		},
		OnFilesSettled: t.settleFiles,
		OnNotRepeated:  func(cause error) { t.note(notRepeated, t.explain(cause)) },
		OnSubmoduleLeft: func(cause error) {
			t.say(t.explain(cause))
			t.note(submoduleEmpty, t.explain(cause))
		},
		OnClientLeft: func(client string, cause error) { t.note(clientLeft, client+" ("+firstCause(cause).Error()+")") },
	}
	if t.hasAgent() {
		job.Pursue = t.bootstrap
	}
	result := make(chan error, 1)
	go func() {
		_ = t.store.Sweep() // what cannot be deleted only takes space
		result <- job.Run(ctx)
	}()
	select {
	case err := <-result:
		t.prepared.Store(&job)
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *task) stop() {
	if t.supervisor != nil {
		t.stopCommand()
		t.storing.Wait()
		t.save()
	}
	t.endLog()
}

func (t *task) say(message string) {
	line := programName + ": " + message + "\n"
	fmt.Fprint(os.Stderr, line)
	if t.log != nil {
		_, _ = t.log.Write([]byte(line))
	}
}

func (t *task) endLog() {
	if t.log != nil {
		t.log.End()
	}
}
