package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/launch/ateenv"
)

const (
	inputChunkBytes = 32 << 10
	// chunksPerCall bounds the input that is on its way, since a runner reads a call ahead of its process.
	chunksPerCall = 32
	// patientSignals are passed on before the next one kills the command.
	patientSignals = 2
	// reconnectTime is how long a task may be out of reach, as it is while it changes its worker.
	reconnectTime  = 30 * time.Second
	reconnectPause = 100 * time.Millisecond
)

// remoteProcess is a command in a task. A cluster's router cuts each call after some minutes,
// so output and input go on from where they were.
type remoteProcess struct {
	client ateenv.ProcessServiceClient
	id     string
	// isUp keeps a new call from waking a task that was suspended meanwhile.
	isUp func(context.Context) error
}

// reconnect returns nil once a call that failed with cause may be made again.
func (p remoteProcess) reconnect(ctx context.Context, cause error) error {
	switch status.Code(cause) {
	case codes.NotFound, codes.OutOfRange, codes.FailedPrecondition:
		return cause
	}
	_, err := backoff.Retry(ctx, func() (*ateenv.Process, error) {
		if err := p.isUp(ctx); err != nil {
			return nil, err
		}
		process, err := p.client.GetProcess(ctx, &ateenv.GetProcessRequest{ProcessId: p.id})
		if status.Code(err) == codes.NotFound {
			err = backoff.Permanent(err)
		}
		return process, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(reconnectPause)), backoff.WithMaxElapsedTime(reconnectTime))
	return err
}

func (p remoteProcess) follow(ctx context.Context, out, errOut io.WriteCloser) (code int, err error) {
	defer out.Close()
	defer errOut.Close()
	attached := metadata.AppendToOutgoingContext(ctx, launch.AttachedKey, "true")
	from := &ateenv.StreamProcessOutputRequest{ProcessId: p.id, Follow: true}
	for {
		stream, cut := p.client.StreamProcessOutput(attached, from)
		for cut == nil && err == nil {
			var message *ateenv.ProcessOutput
			message, cut = stream.Recv()
			switch output := message.GetOutput().(type) {
			case *ateenv.ProcessOutput_Stdout:
				from.StdoutOffset += int64(len(output.Stdout))
				_, err = out.Write(output.Stdout)
			case *ateenv.ProcessOutput_Stderr:
				from.StderrOffset += int64(len(output.Stderr))
				_, err = errOut.Write(output.Stderr)
			case *ateenv.ProcessOutput_Exit:
				return int(output.Exit.GetExitCode()), nil
			}
		}
		if err == nil {
			err = p.reconnect(ctx, cut)
		}
		if err != nil {
			return 0, err
		}
	}
}

// sendInput makes a call only when it has something to send. It ends quietly when the command takes no more.
func (p remoteProcess) sendInput(ctx context.Context, input io.Reader) {
	chunks := make(chan *ateenv.WriteProcessInputRequest, chunksPerCall)
	go func() {
		defer close(chunks)
		for ended := false; !ended; {
			data := make([]byte, inputChunkBytes)
			n, err := input.Read(data)
			ended = err != nil
			chunks <- &ateenv.WriteProcessInputRequest{ProcessId: p.id, Data: data[:n], Close: ended}
		}
	}()
	var offset int64
	for first := range chunks {
		batch := []*ateenv.WriteProcessInputRequest{first}
		for len(chunks) > 0 && len(batch) < chunksPerCall {
			batch = append(batch, <-chunks)
		}
		for {
			err := p.send(ctx, offset, batch)
			if err == nil {
				break
			}
			if p.reconnect(ctx, err) != nil {
				return
			}
		}
		for _, chunk := range batch {
			offset += int64(len(chunk.Data))
		}
	}
}

func (p remoteProcess) send(ctx context.Context, offset int64, batch []*ateenv.WriteProcessInputRequest) error {
	call, err := p.client.WriteProcessInput(metadata.AppendToOutgoingContext(ctx, launch.InputOffsetKey, strconv.FormatInt(offset, 10)))
	for i := 0; i < len(batch) && err == nil; i++ {
		err = call.Send(batch[i])
	}
	// After io.EOF from Send, the answer has the reason.
	if err == nil || errors.Is(err, io.EOF) {
		_, err = call.CloseAndRecv()
	}
	return err
}

func (p remoteProcess) relay(ctx context.Context, signals <-chan os.Signal, giveUp func()) {
	defer giveUp()
	for range patientSignals {
		if received := <-signals; received != syscall.SIGPIPE {
			p.signal(ctx, ateenv.Signal(received.(syscall.Signal)))
		}
	}
	<-signals
	p.signal(ctx, ateenv.Signal_SIGNAL_KILL)
}

// signal may come too late, which the command's output shows.
func (p remoteProcess) signal(ctx context.Context, number ateenv.Signal) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	_, _ = p.client.SignalProcess(ctx, &ateenv.SignalProcessRequest{ProcessId: p.id, Signal: number})
}
