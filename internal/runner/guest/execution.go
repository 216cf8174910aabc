package guest

import (
	"bytes"
	"context"
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/axsync/axsync/internal/runner/process"
	"github.com/axsync/axsync/launch/ateenv"
)

const (
	// maxUnread is how much of a stream may wait for a reader before its process has to wait too.
	maxUnread = 10 << 20
	// replayBytes of what was sent are kept for a reader that comes back. A router may hold
	// megabytes when it cuts a call.
	replayBytes = 8 << 20
	// keptBytes of them stay for long after the process has ended.
	keptBytes = 256 << 10
)

// execution is one started process.
type execution struct {
	id      string
	command []string
	started time.Time
	process *process.Process
	// stdin is nil unless it was asked for.
	stdin *os.File
	// written counts the input that came with an offset.
	writing sync.Mutex
	written int64
	// terminalRead is closed at the end of a terminal's output, and nil with no terminal.
	terminalRead chan struct{}

	mu             sync.Mutex
	changed        sync.Cond
	stdout, stderr buffer
	killed         bool
	attachments    int
	finished       time.Time
	exitCode       int
}

// buffer holds a stream from the offset start on.
type buffer struct {
	data        []byte
	start, sent int64
}

func (b *buffer) end() int64 { return b.start + int64(len(b.data)) }

// take returns the next chunk and moves the offset past it.
func (b *buffer) take(offset *int64) []byte {
	chunk := bytes.Clone(b.data[*offset-b.start : min(b.end(), *offset+chunkBytes)-b.start])
	*offset += int64(len(chunk))
	b.sent = max(b.sent, *offset)
	b.forget(replayBytes)
	return chunk
}

// forget keeps so much of what was sent.
func (b *buffer) forget(kept int64) {
	if old := b.sent - kept - b.start; old > 0 {
		b.data, b.start = b.data[old:], b.start+old
	}
}

// trim also lets go of the memory.
func (b *buffer) trim(kept int64) {
	b.forget(kept)
	b.data = bytes.Clone(b.data)
}

type outputWriter struct {
	*execution
	to *buffer
}

func (w outputWriter) Write(data []byte) (int, error) {
	w.update(func() {
		for w.to.end()-w.to.sent >= maxUnread && !w.killed && w.finished.IsZero() {
			w.changed.Wait()
		}
		if w.to.end()-w.to.sent < maxUnread && w.finished.IsZero() {
			w.to.data = append(w.to.data, data...)
		}
	})
	return len(data), nil
}

func (e *execution) update(change func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change()
	e.changed.Broadcast()
}

func (e *execution) wait(timeout time.Duration) {
	defer time.AfterFunc(timeout, func() { _ = e.signal(syscall.SIGKILL) }).Stop()
	code, _ := e.process.Wait(context.Background())
	e.drainTerminal()
	_ = e.stdin.Close()
	e.update(func() { e.exitCode, e.finished = code, time.Now() })
	time.AfterFunc(replayKept, func() {
		e.update(func() {
			e.stdout.trim(keptBytes)
			e.stderr.trim(keptBytes)
		})
	})
}

func (e *execution) signal(number syscall.Signal) error {
	if e.hasExited() {
		return errors.New("the process has exited")
	}
	e.update(func() { e.killed = e.killed || number == syscall.SIGKILL })
	return e.process.Signal(number)
}

func (e *execution) hasExited() bool {
	return e.describe().GetState() == ateenv.ProcessState_PROCESS_STATE_EXITED
}

func (e *execution) describe() *ateenv.Process {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.describeLocked()
}

func (e *execution) describeLocked() *ateenv.Process {
	out := &ateenv.Process{
		ProcessId: e.id, Command: e.command, Pid: int32(e.process.Pid()),
		State: ateenv.ProcessState_PROCESS_STATE_RUNNING, StartedAt: timestamppb.New(e.started), HasTerminal: e.terminalRead != nil,
	}
	if !e.finished.IsZero() {
		out.State, out.ExitCode, out.FinishedAt = ateenv.ProcessState_PROCESS_STATE_EXITED, int32(e.exitCode), timestamppb.New(e.finished)
	}
	return out
}

// next returns the message that follows a reader's offsets, and moves them. It is nil when none will come.
func (e *execution) next(ctx context.Context, at *ateenv.StreamProcessOutputRequest) (*ateenv.ProcessOutput, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	defer e.changed.Broadcast()
	for ; ; e.changed.Wait() {
		switch {
		case at.StdoutOffset < e.stdout.start || at.StderrOffset < e.stderr.start:
			return nil, status.Error(codes.OutOfRange, "the output at that offset is no longer kept")
		case at.StderrOffset < e.stderr.end():
			return &ateenv.ProcessOutput{Output: &ateenv.ProcessOutput_Stderr{Stderr: e.stderr.take(&at.StderrOffset)}}, nil
		case at.StdoutOffset < e.stdout.end():
			return &ateenv.ProcessOutput{Output: &ateenv.ProcessOutput_Stdout{Stdout: e.stdout.take(&at.StdoutOffset)}}, nil
		case !e.finished.IsZero():
			return &ateenv.ProcessOutput{Output: &ateenv.ProcessOutput_Exit{Exit: e.describeLocked()}}, nil
		case !at.GetFollow() || ctx.Err() != nil:
			return nil, ctx.Err()
		}
	}
}
