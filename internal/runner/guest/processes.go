package guest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/launch/ateenv"
)

const (
	maxRunning     = 10
	maxRemembered  = 2 * maxRunning
	defaultTimeout = time.Hour
)

type processes struct {
	ateenv.UnimplementedProcessServiceServer
	Task

	mu sync.Mutex
	// all is oldest first.
	all []*execution
}

func (p *processes) StartProcess(_ context.Context, request *ateenv.StartProcessRequest) (*ateenv.Process, error) {
	if len(request.GetCommand()) == 0 {
		return nil, status.Error(codes.InvalidArgument, "the command is empty")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if running := slices.DeleteFunc(slices.Clone(p.all), (*execution).hasExited); len(running) >= maxRunning {
		return nil, status.Errorf(codes.ResourceExhausted, "%d commands are running already", maxRunning)
	}
	started, err := p.start(request)
	if err != nil {
		return nil, fileError(err)
	}
	if len(p.all) >= maxRemembered {
		oldest := slices.IndexFunc(p.all, (*execution).hasExited)
		p.all = slices.Delete(p.all, oldest, oldest+1)
	}
	p.all = append(p.all, started)
	return started.describe(), nil
}

func (p *processes) start(request *ateenv.StartProcessRequest) (_ *execution, err error) {
	e := &execution{id: rand.Text(), command: request.GetCommand(), started: time.Now()}
	e.changed.L = &e.mu
	command := p.Defaults()
	command.Args, command.Dir = e.command, p.resolve(request.GetCwd())
	maps.Copy(command.Env, request.GetEnv())
	if size := request.GetTerminal(); size != nil {
		command.Terminal, err = e.openTerminal(size)
		defer command.Terminal.Close()
	} else {
		command.Stdout, command.Stderr = outputWriter{e, &e.stdout}, outputWriter{e, &e.stderr}
		if request.GetStdin() {
			command.Stdin, e.stdin, err = os.Pipe()
			defer command.Stdin.Close()
		}
	}
	if err != nil {
		return nil, err
	}
	if e.process, err = p.Supervisor.Start(command); err != nil {
		_ = e.stdin.Close()
		return nil, err
	}
	done := p.Work()
	go func() {
		defer done()
		e.wait(cmp.Or(request.GetTimeout().AsDuration(), defaultTimeout))
	}()
	return e, nil
}

func (p *processes) find(id string) (*execution, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.IndexFunc(p.all, func(e *execution) bool { return e.id == id }); i >= 0 {
		return p.all[i], nil
	}
	return nil, status.Error(codes.NotFound, "no such process; the task may have restarted")
}

func (p *processes) GetProcess(_ context.Context, request *ateenv.GetProcessRequest) (*ateenv.Process, error) {
	e, err := p.find(request.GetProcessId())
	if err != nil {
		return nil, err
	}
	return e.describe(), nil
}

func (p *processes) SignalProcess(_ context.Context, request *ateenv.SignalProcessRequest) (*ateenv.Process, error) {
	e, err := p.find(request.GetProcessId())
	if err != nil {
		return nil, err
	}
	if err := e.signal(syscall.Signal(request.GetSignal())); err != nil {
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	return e.describe(), nil
}

func (p *processes) StreamProcessOutput(request *ateenv.StreamProcessOutputRequest, stream ateenv.ProcessService_StreamProcessOutputServer) error {
	e, err := p.find(request.GetProcessId())
	if err != nil {
		return err
	}
	if len(metadata.ValueFromIncomingContext(stream.Context(), launch.AttachedKey)) > 0 {
		defer e.attach()()
	}
	defer context.AfterFunc(stream.Context(), func() { e.update(func() {}) })()
	for {
		output, err := e.next(stream.Context(), request)
		if output == nil {
			return err
		}
		if err := stream.Send(output); err != nil || output.GetExit() != nil {
			return err
		}
	}
}

func (p *processes) WriteProcessInput(stream ateenv.ProcessService_WriteProcessInputServer) error {
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	e, err := p.find(request.GetProcessId())
	if err != nil {
		return err
	}
	offset, comesBack := inputOffset(stream.Context())
	var written int64
	for ; err == nil; request, err = stream.Recv() {
		if size := request.GetResize(); size != nil {
			_ = resize(e.stdin, size) // it may have no terminal, or have ended
		}
		var closed error
		if comesBack {
			closed = e.writeInput(request.GetData(), offset+written)
		} else {
			_, closed = e.stdin.Write(request.GetData())
		}
		if closed != nil {
			return status.Error(codes.FailedPrecondition, "the process's input is closed")
		}
		if written += int64(len(request.GetData())); request.GetClose() {
			e.endInput()
		}
	}
	if !errors.Is(err, io.EOF) && comesBack {
		return err
	}
	if !errors.Is(err, io.EOF) {
		// The client is gone, and a shell would wait for it.
		return errors.Join(err, e.stdin.Close())
	}
	return stream.SendAndClose(&ateenv.WriteProcessInputResponse{BytesWritten: written})
}
