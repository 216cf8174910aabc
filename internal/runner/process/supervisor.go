// Package process starts, reaps and stops a task's processes.
package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/axsync/axsync/internal/slack"
)

// Supervisor waits for every child of this process, so the program must not use os/exec beside it.
type Supervisor struct {
	output *output

	mu      sync.Mutex
	waiting map[int]chan int
	groups  map[int]bool
	stopped bool
}

// Command is a program to start.
type Command struct {
	Args []string
	Dir  string
	Env  map[string]string
	// Stdin is /dev/null if nil.
	Stdin *os.File
	// Stdout is the task's log if nil, and Stderr is Stdout if nil.
	Stdout, Stderr io.Writer
	// Terminal takes the place of those three, and controls a new session.
	Terminal *os.File
}

// Process is a started Command, the leader of its own group.
type Process struct {
	pid     int
	exit    chan int
	outputs [2]*output
}

// NewSupervisor starts reaping. What the processes print goes to log.
func NewSupervisor(log io.Writer) (*Supervisor, error) {
	out, err := newOutput(log)
	if err != nil {
		return nil, err
	}
	s := &Supervisor{output: out, waiting: map[int]chan int{}, groups: map[int]bool{}}
	adoptOrphans()
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		for range exits {
			s.reap()
		}
	}()
	return s, nil
}

// Start runs a command, which is looked up on its own PATH.
func (s *Supervisor) Start(command Command) (*Process, error) {
	program, err := command.Program()
	if err != nil {
		return nil, err
	}
	stdin := command.Stdin
	if stdin == nil {
		if stdin, err = os.Open(os.DevNull); err != nil {
			return nil, err
		}
		defer stdin.Close()
	}
	outputs := [2]*output{s.output}
	for i, to := range []io.Writer{command.Stdout, command.Stderr} {
		if to == nil {
			outputs[i] = outputs[0]
			continue
		}
		if outputs[i], err = newOutput(to); err != nil {
			return nil, err
		}
		defer outputs[i].writer.Close()
	}
	files, group := []uintptr{stdin.Fd(), outputs[0].writer.Fd(), outputs[1].writer.Fd()}, syscall.SysProcAttr{Setpgid: true}
	if command.Terminal != nil {
		files, group = slices.Repeat([]uintptr{command.Terminal.Fd()}, len(files)), syscall.SysProcAttr{Setsid: true, Setctty: true}
	}
	// The lock keeps reap from seeing an exit before its channel is there.
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return nil, errors.New("the task is stopping")
	}
	defer slack.Set(slack.Usual)()
	pid, err := syscall.ForkExec(program, command.Args, &syscall.ProcAttr{
		Dir:   command.Dir,
		Env:   command.environ(),
		Files: files,
		Sys:   &group,
	})
	if err != nil {
		return nil, fmt.Errorf("%q: %w", command.Args[0], err)
	}
	// At a memory limit the kernel then kills a child, and leaves this process to say so.
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte("500"), 0)
	started := &Process{pid, make(chan int, 1), outputs}
	s.waiting[pid], s.groups[pid] = started.exit, true
	return started, nil
}

// Wait returns the exit code, or 128 plus the fatal signal, once the process's output is in the log.
func (p *Process) Wait(ctx context.Context) (int, error) {
	defer p.outputs[1].drain()
	defer p.outputs[0].drain()
	select {
	case code := <-p.exit:
		return code, nil
	case <-ctx.Done():
		if len(p.exit) > 0 {
			return <-p.exit, nil
		}
		return 0, ctx.Err()
	}
}

// Run starts a command and waits for it. Its group is killed at ctx's deadline; any other
// end of ctx is left to Stop, which grants a grace period.
func (s *Supervisor) Run(ctx context.Context, command Command) (int, error) {
	started, err := s.Start(command)
	if err != nil {
		return 0, err
	}
	code, err := started.Wait(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		_ = started.Signal(syscall.SIGKILL)
	}
	return code, err
}

// Pid is the process's number in the sandbox.
func (p *Process) Pid() int { return p.pid }

// Signal reaches the process's whole group.
func (p *Process) Signal(number syscall.Signal) error { return syscall.Kill(-p.pid, number) }

func (s *Supervisor) reap() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if errors.Is(err, syscall.EINTR) {
			continue
		}
		if pid <= 0 {
			break
		}
		if exit, ok := s.waiting[pid]; ok {
			exit <- exitCode(status)
			delete(s.waiting, pid)
		}
	}
	// The number of an empty group may go to a stranger.
	for group := range s.groups {
		if syscall.Kill(-group, 0) != nil {
			delete(s.groups, group)
		}
	}
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// Stop sends SIGTERM, waits until the processes are gone or grace has passed, and kills the rest.
func (s *Supervisor) Stop(grace time.Duration) {
	s.mu.Lock()
	s.stopped = true
	s.mu.Unlock()
	s.signal(syscall.SIGTERM)
	s.signal(syscall.SIGCONT)
	for deadline := time.Now().Add(grace); s.signal(0) && time.Now().Before(deadline); {
		time.Sleep(2 * time.Millisecond)
	}
	s.signal(syscall.SIGKILL)
	s.output.drain()
}

// signal reaches the whole PID namespace from PID 1, and otherwise only the groups
// started here. It reports whether any process was there.
func (s *Supervisor) signal(number syscall.Signal) (found bool) {
	if os.Getpid() == 1 {
		return syscall.Kill(-1, number) == nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for group := range s.groups {
		found = syscall.Kill(-group, number) == nil || found
	}
	return found
}
