// Package runner is PID 1 of a task: it sets the Workspaces up, runs the command, and
// reports on both for as long as the sandbox lives.
package runner

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"syscall"
	"time"

	"github.com/axsync/axsync/launch"
)

const programName = "ax-task-runner"

type options struct {
	host               string
	port, metadataPort int
	root               string
	stopGrace          time.Duration
	setupTimeout       time.Duration
}

// Main runs the task that the environment assigns, until a signal stops it, and returns
// the process's exit code. args leaves out the program's name.
func Main(args []string) int {
	// By default a heap grows to 4 MiB before its first collection, which is more than all the rest.
	debug.SetGCPercent(50)
	var o options
	flags := flag.NewFlagSet(programName, flag.ContinueOnError)
	flags.StringVar(&o.host, "host", "", "address to listen on (default all)")
	flags.IntVar(&o.port, "port", launch.Port, "port for health, status and logs")
	flags.IntVar(&o.metadataPort, "metadata-port", launch.MetadataPort, "loopback port for the task's metadata")
	flags.StringVar(&o.root, "root", "/", "directory that stands for / in the runner's and the Workspaces' paths; it confines nothing")
	flags.DurationVar(&o.stopGrace, "stop-grace", 10*time.Second, "time between SIGTERM and SIGKILL")
	flags.DurationVar(&o.setupTimeout, "setup-timeout", 5*time.Minute, "time limit of each set-up command")
	err := flags.Parse(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		return 0
	case err != nil:
		return 1
	case flags.NArg() > 0:
		err = errors.New("takes flags only; the command comes from the launch spec")
	default:
		err = serve(o)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", programName, err)
		return 1
	}
	return 0
}

func serve(o options) error {
	assignment, err := launch.Decode(os.Getenv)
	onCluster := err == nil && os.Getenv(launch.StopVariable) == ""
	stops, evicted := []os.Signal{syscall.SIGINT}, new(eviction)
	if onCluster {
		evicted.listen()
	} else {
		stops = append(stops, syscall.SIGTERM)
	}
	ctx, release := signal.NotifyContext(context.Background(), stops...)
	defer release()
	// These would end a Go program, and the task with it. Ignoring them would be inherited.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGPIPE)

	if errors.Is(err, launch.ErrNoAssignment) {
		assignment, err = launch.FromAX(os.Getenv)
	}
	if err != nil {
		return err
	}
	if o.root, err = filepath.Abs(o.root); err != nil {
		return err
	}
	public, err := net.Listen("tcp", net.JoinHostPort(o.host, strconv.Itoa(o.port)))
	if err != nil {
		return err
	}
	private, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(o.metadataPort)))
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "%s: listening on %s\n", programName, public.Addr())

	t, err := openTask(ctx, o, assignment, "http://"+private.Addr().String())
	if err != nil {
		return err
	}
	if onCluster {
		go t.keepSaving(ctx)
		t.activity.ExpectFreezes()
	}
	server := startServer(public, t.handler(ctx, evicted))
	work, cancelWork := context.WithCancel(ctx)
	defer cancelWork()
	inside := metadataHandler(assignment)
	inside.Handle("POST "+launch.DiskFullPath, t.serveDiskFull(cancelWork))
	startServer(private, inside)
	t.withinMemory(work, t.run)
	<-ctx.Done()
	t.stop()
	finishRequests(server)
	return nil
}
