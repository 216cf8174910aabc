package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/launch/ateenv"
	"github.com/axsync/axsync/sync"
)

const exitNotFound = 127

type execOptions struct {
	wake            bool
	timeout         time.Duration
	input, terminal bool
}

func (a *app) execCommand() *cobra.Command {
	var options execOptions
	command := &cobra.Command{
		Use:     "exec TASK [-- COMMAND...]",
		Aliases: []string{"ssh"},
		Short:   "Run a command in a task that has debug",
		Long: "Runs COMMAND, or /bin/sh, in the task's working directory and ends with its exit code.\n" +
			"Input and signals are passed on; a third signal kills it. It gets a terminal with -t, or\n" +
			"when there is no COMMAND and input and output are a terminal.",
		Example: "  axsync exec triage --local -- git status\n  axsync ssh triage --local",
		Args:    cobra.MinimumNArgs(1),
	}
	command.RunE = a.connected(func(ctx context.Context, target sync.Target, args []string) error {
		var program []string
		if dash := command.ArgsLenAtDash(); dash >= 0 {
			args, program = args[:dash], args[dash:]
		} else if _, err := a.taskArgument(args); err != nil {
			return errors.New("put -- between the task and the command")
		}
		if len(program) == 0 {
			program = []string{"/bin/sh"}
			if !command.Flags().Changed("tty") {
				options.terminal = a.inputTerminal() != nil && report.IsTerminal(a.stdout)
			}
		}
		return a.exec(ctx, target, args, program, options)
	})
	wakeFlag(command, &options.wake)
	command.Flags().BoolVarP(&options.terminal, "tty", "t", false, "give the command a terminal")
	command.Flags().BoolVarP(&options.input, "stdin", "i", true, "pass input on")
	command.Flags().DurationVar(&options.timeout, "timeout", time.Hour, "kill the command after this `time`")
	return a.withTarget(command)
}

func (a *app) exec(ctx context.Context, target sync.Target, args, program []string, options execOptions) error {
	task, err := a.reach(ctx, target, args)
	switch {
	case err != nil:
		return err
	case options.timeout <= 0:
		return errors.New("--timeout must be above 0")
	case !task.spec.Debug:
		return fmt.Errorf("%s runs no commands for others; set `debug: true` in its spec, which restarts it", task.Key)
	}
	if err := task.mayAsk(options.wake); err != nil {
		return err
	}
	connection, err := target.Router.Guest(task.Key)
	if err != nil {
		return err
	}
	defer connection.Close()
	signals := make(chan os.Signal, patientSignals+1)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGPIPE)
	defer signal.Stop(signals)

	client := ateenv.NewProcessServiceClient(connection)
	request := &ateenv.StartProcessRequest{Command: program, Stdin: true, Timeout: durationpb.New(options.timeout)}
	if options.terminal {
		request.Terminal, request.Env = a.terminalSize(), map[string]string{"TERM": cmp.Or(os.Getenv("TERM"), "xterm")}
	}
	started, err := client.StartProcess(ctx, request)
	if err != nil {
		failure := &exit{code: exitError, cause: fmt.Errorf("starting the command in %s: %s", task.Key, status.Convert(err).Message())}
		if status.Code(err) == codes.NotFound {
			failure.code = exitNotFound
		}
		return failure
	}
	// From here on, a signal is for the command.
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	remote := remoteProcess{client, started.GetProcessId(), func(ctx context.Context) error {
		now := task
		if err := now.readActor(ctx, target); err != nil {
			return err
		}
		return now.mayAsk(false)
	}}
	out := report.Untrusted(a.stdout)
	if started.GetHasTerminal() {
		out = report.UntrustedScreen(a.stdout)
		defer a.attachTerminal(ctx, remote)()
	} else if options.terminal {
		fmt.Fprintln(a.stderr, "This task's runner has no terminal to give, so the command runs without one.")
	}
	input := a.stdin
	if !options.input {
		input = strings.NewReader("")
	}
	go remote.sendInput(ctx, input)
	go remote.relay(ctx, signals, cancel)
	code, err := remote.follow(ctx, out, report.Untrusted(a.stderr))
	switch {
	case errors.Is(err, syscall.EPIPE):
		remote.signal(ctx, ateenv.Signal_SIGNAL_KILL)
		return &exit{code: 128 + int(syscall.SIGPIPE)}
	case err != nil && ctx.Err() != nil:
		return &exit{code: 128 + int(syscall.SIGKILL)}
	case err != nil:
		return fmt.Errorf("lost the command in %s: %s", task.Key, status.Convert(err).Message())
	case code < 0 || code > 255:
		return fmt.Errorf("the runner reported the impossible exit code %d", code)
	case code != 0:
		return &exit{code: code}
	}
	return nil
}
