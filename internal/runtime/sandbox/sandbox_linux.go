package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/axsync/axsync/internal/runtime/sandbox/inside"
	"github.com/axsync/axsync/launch"
)

const (
	stopGrace = 15 * time.Second
	// maxTailBytes leaves room in Substrate's crash message of 4096 bytes.
	maxTailBytes = 2048
)

var errEnded = errors.New("the sandbox has ended")

// Sandbox is one running PID 1 and its children.
type Sandbox struct {
	// line leads to the supervisor, which kills the sandbox if it closes.
	line       *net.UnixConn
	asking     sync.Mutex
	replies    chan message
	unenforced string
	// limits is the directory that the sandbox sees as launch.LimitsDir, if any.
	limits string
	spoke  chan struct{}
	done   chan struct{}
	err    error
}

// Start returns once the command is executing. The context bounds only the start, and a
// pull that it began goes on without it.
func (h *Host) Start(ctx context.Context, spec Spec) (*Sandbox, error) {
	releases := []func(){h.images.Hold(spec.Image)}
	for _, mount := range spec.Mounts {
		releases = append(releases, h.images.Hold(mount.Image))
	}
	s, err := h.start(ctx, spec)
	go func() {
		if err == nil {
			<-s.done
		}
		for _, release := range releases {
			release()
		}
	}()
	return s, err
}

func (h *Host) start(ctx context.Context, spec Spec) (*Sandbox, error) {
	plan, err := h.draw(ctx, spec)
	if err != nil {
		return nil, err
	}
	if err := h.starting.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer h.starting.Release(1)
	supervisor, err := h.enlist()
	if err != nil {
		return nil, err
	}
	var claimed claim
	release := func() {
		if err := claimed.release(); err != nil {
			h.logger.Warn("could not clean up after a sandbox", "error", err)
		}
		h.live.Done()
	}
	files, err := claimed.take(plan, spec, supervisor.cgroups)
	if err != nil {
		release()
		return nil, err
	}
	defer closeAll(files...)
	s, setup, err := spawn(supervisor, plan.Account, claimed.limits, release)
	if err != nil {
		release()
		return nil, fmt.Errorf("starting the sandbox: %w", err)
	}
	defer setup.Close()
	if spec.CPUMillis > 0 {
		s.unenforced = supervisor.cgroups.shortfall
	}
	defer context.AfterFunc(ctx, func() { _ = setup.Close() })()
	proc, err := s.awaitCommand(setup, files, spec.Egress)
	if err != nil {
		s.kill()
		if ctx.Err() != nil {
			err = ctx.Err()
		} else if errors.Is(err, errEnded) {
			err = s.err
		}
		return nil, fmt.Errorf("starting the sandbox: %w", err)
	}
	if spec.MemoryBytes > 0 && !claimed.isCgroup {
		go memoryWatch{proc, claimed.limits, spec.MemoryBytes}.run(s)
	} else {
		closeAll(proc)
	}
	return s, nil
}

// spawn has the supervisor start an init, which waits for its blueprint on setup.
// If it succeeds, release is called when the sandbox has ended.
func spawn(supervisor *supervisorProcess, who inside.Account, limits string, release func()) (_ *Sandbox, setup *net.UnixConn, err error) {
	line, theirLine, lineErr := socketPair(unix.SOCK_SEQPACKET)
	setup, theirSetup, setupErr := socketPair(unix.SOCK_SEQPACKET)
	stderr, theirStderr, pipeErr := os.Pipe()
	theirs := []*os.File{theirLine, theirSetup, theirStderr}
	err = errors.Join(lineErr, setupErr, pipeErr)
	if err == nil && startedByRoot() {
		err = theirStderr.Chown(nobody, nobody) // or the task could not open /dev/stderr
	}
	if err == nil {
		err = send(supervisor.control, message{kind: msgStart, text: fmt.Sprint(who.UID, who.GID), files: theirs})
	}
	if err != nil {
		closeAll(append(theirs, stderr)...)
		for _, conn := range []*net.UnixConn{line, setup} {
			if conn != nil {
				_ = conn.Close()
			}
		}
		return nil, nil, err
	}
	s := &Sandbox{line: line, limits: limits, replies: make(chan message, 1), spoke: make(chan struct{}), done: make(chan struct{})}
	go s.watch(supervisor, stderr, release)
	return s, setup, nil
}

// awaitCommand returns the sandbox's /proc, or errEnded when the init died without saying why.
func (s *Sandbox) awaitCommand(setup *net.UnixConn, files []*os.File, egress Egress) (proc *os.File, err error) {
	// The supervisor's code for this is warm, and it works while the init is still loading.
	request := message{kind: msgNetwork}
	if egress != nil {
		request.text = "egress"
	}
	network, err := s.request(request)
	if err != nil {
		return nil, err
	}
	if network.text != "" {
		return nil, errors.New(network.text)
	}
	if send(setup, message{kind: msgStart, files: files}) != nil {
		return nil, errEnded
	}
	built, err := receive(setup)
	switch {
	case err != nil:
		return nil, errEnded
	case built.kind != msgReady:
		return nil, errors.New(built.text)
	case len(built.files) == 0:
		return nil, errors.New("the runtime is out of descriptors")
	}
	proc, sockets := built.files[0], built.files[1:]
	defer closeAll(sockets...)
	failure, err := receive(setup)
	switch {
	case err == nil:
		err = errors.New(failure.text)
	case errors.Is(err, io.EOF) && egress == nil:
		err = nil
	case errors.Is(err, io.EOF):
		err = s.serveEgress(egress, sockets)
	}
	if err != nil {
		closeAll(proc)
		return nil, err
	}
	return proc, nil
}

func (s *Sandbox) watch(supervisor *supervisorProcess, stderr *os.File, release func()) {
	lastWords := make(chan string)
	go func() {
		defer stderr.Close()
		lastWords <- tail(stderr, sync.OnceFunc(func() { close(s.spoke) }))
	}()
	ending, told := s.readLine()
	close(s.replies)
	_ = s.line.Close()
	if !told {
		ending = "the sandbox supervisor is gone or out of descriptors"
		select { // a dying supervisor closes its sockets before its tasks have ended
		case <-supervisor.exited:
		case <-time.After(stopGrace):
		}
	}
	s.err = fmt.Errorf("PID 1 ended: %s", ending)
	if overrun := launch.MemoryOverrun(os.DirFS(s.limits)); overrun != "" {
		s.err = fmt.Errorf("%s (%w)", overrun, s.err)
	}
	if text := <-lastWords; text != "" {
		s.err = fmt.Errorf("%w; its last output: %s", s.err, text)
	}
	release()
	close(s.done)
}

// request takes no context: the supervisor answers at once, and no answer may be left over.
func (s *Sandbox) request(m message) (message, error) {
	s.asking.Lock()
	defer s.asking.Unlock()
	if send(s.line, m) != nil {
		return message{}, errEnded
	}
	reply, open := <-s.replies
	if !open {
		return message{}, errEnded
	}
	return reply, nil
}

// readLine passes replies on until the supervisor says how the sandbox ended.
func (s *Sandbox) readLine() (ending string, told bool) {
	for {
		m, err := receive(s.line)
		switch {
		case errors.Is(err, unix.ECONNRESET):
			// The supervisor left a request unread; what it sent before is still to come.
		case err != nil:
			return "", false
		case m.kind == msgEnded:
			return m.text, true
		default:
			s.replies <- m
		}
	}
}

// tail reads to the end and returns the last of it. It calls heard after each read.
func tail(reader io.Reader, heard func()) string {
	var kept []byte
	buffer := make([]byte, maxTailBytes)
	for {
		n, err := reader.Read(buffer)
		heard()
		kept = append(kept, buffer[:n]...)
		kept = kept[max(0, len(kept)-maxTailBytes):]
		if err != nil {
			return strings.TrimSpace(strings.ToValidUTF8(string(kept), "?"))
		}
	}
}

// Stop sends SIGTERM to PID 1, and SIGKILL after 15 seconds or when ctx ends.
// Either way it returns only when nothing of the sandbox is left.
func (s *Sandbox) Stop(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stopGrace)
	defer cancel()
	_ = send(s.line, message{kind: msgTerminate}) // fails only when it has ended
	select {
	case <-s.done:
	case <-ctx.Done():
		s.kill()
	}
	return nil
}

func (s *Sandbox) kill() {
	_ = send(s.line, message{kind: msgKill}) // fails only when it has ended
	<-s.done
}

// Spoke is closed once the sandbox has written to its standard error, or has ended.
func (s *Sandbox) Spoke() <-chan struct{} { return s.spoke }

// Done is closed when nothing of the sandbox is left.
func (s *Sandbox) Done() <-chan struct{} { return s.done }

// Err is nil until Done is closed. Then it says how PID 1 ended, even if with status 0 or by
// Stop, and quotes the end of its standard error.
func (s *Sandbox) Err() error {
	select {
	case <-s.done:
		return s.err
	default:
		return nil
	}
}

// Unenforced says which of the Spec's limits the kernel does not enforce, and why.
func (s *Sandbox) Unenforced() string { return s.unenforced }
