package view

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate"
)

// What is shown of an agent's text.
const (
	LogLines    = 200
	MaxTextSize = 64 << 10
)

// Output is what one run of a task has written.
type Output struct {
	// IsDown says that nothing was read, since that would wake the task.
	IsDown bool
	// Log is the end of the log, and File the start of AX_OUTPUT_FILE.
	Log, File       string
	LogCut, FileCut bool
	// LogErr and FileErr say why a text is missing.
	LogErr, FileErr error
}

type runKey struct {
	task manifest.Key
	run  int
}

// Output asks only a task that runs. Run 0 is the log of all runs, with the output of the current one.
func (v *View) Output(task *Task, run int, maxAge time.Duration) (*Output, error) {
	return v.outputs.get(runKey{task.Key, run}, maxAge, func(ctx context.Context, _ *Output) (*Output, error) {
		sighting, err := v.target.Look(ctx, task.Key)
		if err != nil || sighting.Runner == nil || !task.owns(sighting.Actor) {
			return &Output{IsDown: true}, errors.Join(err, sighting.RunnerErr)
		}
		template, err := v.target.Substrate.Template(ctx, sighting.Actor.Template)
		if err != nil {
			return nil, err
		}
		if template == nil || template.Spec.OwnRunner {
			return nil, errors.New("it does not use axsync's runner, so it keeps no log")
		}
		var log tail
		reader := &substrate.LogReader{Router: v.target.Router, Key: task.Key, Tail: LogLines, Run: run}
		output := &Output{LogErr: reader.Read(ctx, &log, false)}
		output.Log, output.LogCut = string(log.kept), log.isCut
		file, err := v.readOutputFile(ctx, task.Key, template.Access, run)
		output.File, output.FileCut, output.FileErr = string(file[:min(len(file), MaxTextSize)]), len(file) > MaxTextSize, err
		return output, nil
	})
}

func (v *View) readOutputFile(ctx context.Context, key manifest.Key, access string, run int) ([]byte, error) {
	body, err := v.target.Router.Output(ctx, key, access, run)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(io.LimitReader(body, MaxTextSize+1))
}

// tail keeps the last MaxTextSize bytes.
type tail struct {
	kept  []byte
	isCut bool
}

func (t *tail) Write(more []byte) (int, error) {
	t.kept = append(t.kept, more...)
	if excess := len(t.kept) - MaxTextSize; excess > 0 {
		t.kept, t.isCut = t.kept[excess:], true
	}
	return len(more), nil
}
