// Package cli is axsync's command line. Commands parse flags, call the pipeline and print.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	osuser "os/user"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/internal/runtime/sandbox"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/policy"
	"github.com/axsync/axsync/sync"
)

// The exit codes other than 0, which are a contract with users.
const (
	exitError       = 1
	exitDifferences = 2
	exitRefused     = 3
)

// exit ends a command with a code. With no cause, the command has already said why.
type exit struct {
	code  int
	cause error
}

func (e *exit) Error() string { return fmt.Sprint(e.cause) }

func refuse(format string, values ...any) error {
	return &exit{code: exitRefused, cause: fmt.Errorf(format, values...)}
}

// exitFor reports whether the error was given its code on purpose.
func exitFor(err error) (_ *exit, hasCode bool) {
	if ending, hasCode := errors.AsType[*exit](err); hasCode {
		return ending, true
	}
	if _, isRefusal := errors.AsType[sync.Refusal](err); isRefusal {
		return &exit{code: exitRefused, cause: err}, true
	}
	return &exit{code: exitError, cause: err}, false
}

// Main runs the process in the role for which it was started, and returns its exit code.
// The one binary is also the embedded runtime's sandbox helper and its tasks' runner.
func Main() int {
	sandbox.Reexec()
	paceCollector()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// After the first signal, a second one ends the process at once.
	context.AfterFunc(ctx, stop)

	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	err := newRoot(a).ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	ending, _ := exitFor(err)
	if ctx.Err() != nil && errors.Is(ending.cause, context.Canceled) {
		ending.cause = errors.New("interrupted")
	}
	if ending.cause != nil && a.logsJSON {
		a.logger().Error("stopped", "error", ending.cause)
	} else if ending.cause != nil {
		prefix := "axsync: "
		for line := range strings.SplitSeq(strings.ReplaceAll(ending.cause.Error(), "\t", "  "), "\n") {
			fmt.Fprintln(os.Stderr, prefix+report.Plain(line))
			prefix = ""
		}
	}
	return ending.code
}

// app is what all commands share.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	fleet          fleetFlags
	target         targetFlags
	// flags are those of the command that runs, if it has a target.
	flags    *pflag.FlagSet
	labels   labels
	output   format
	verbose  bool
	logsJSON logFormat
	operator *policy.Rules
	// ownsRuntime says that the command stops the embedded runtime if it had to start it.
	ownsRuntime bool
	// seen is what the command has come to so far, for reporting in CI.
	seen struct {
		fleet *localFleet
		plan  *plan.Plan
		apply *sync.Once
	}
}

func newRoot(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "axsync",
		Short: "Run a fleet of AI agents from Git",
		Long: "axsync reads AX manifests (Task, Workspace, Gateway, Model), compares them with\n" +
			"Agent Substrate, shows what each agent will be able to reach, and applies that.",
		Example:           "  axsync run --local examples/fleet",
		Version:           version(),
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error { return readEnvironment(command.Flags()) },
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, command.CommandPath())
	})
	a.output = formatText
	root.PersistentFlags().VarP(&a.output, "output", "o", "text, json, yaml or markdown")
	root.PersistentFlags().BoolVarP(&a.verbose, "verbose", "v", false, "log more")
	a.fleet.register(root.PersistentFlags())

	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Check, offline:", []*cobra.Command{a.validateCommand(), a.renderCommand(), a.whyCommand()}},
		{"Change:", []*cobra.Command{a.inCI(a.planCommand()), a.inCI(a.applyCommand()), a.inCI(a.driftCommand()), a.withLogFormat(a.runCommand())}},
		{"Move or end a fleet:", []*cobra.Command{a.adoptCommand(), a.destroyCommand()}},
		{"In an incident:", []*cobra.Command{
			a.blockCommand(), a.unblockCommand(), a.withLabels(a.quarantineCommand()), a.withLabels(startingTasks(a.releaseCommand())), a.rollbackCommand(), a.ordersCommand(),
		}},
		{"Defer and allow:", []*cobra.Command{a.approveCommand(), a.freezeCommand(), a.unfreezeCommand()}},
		{"Act on a task:", a.eachWithLabels(a.suspendCommand(), startingTasks(a.resumeCommand()), startingTasks(a.rerunCommand()), startingTasks(a.forkCommand()))},
		{"Look:", append(a.eachWithLabels(a.getCommand(), a.describeCommand(), a.watchCommand(), a.runsCommand()), a.historyCommand(), a.tightenCommand())},
		{"Traffic and tokens:", a.eachWithLabels(a.requestsCommand(), a.usageCommand(), a.trajectoryCommand())},
		{"Reach into a task:", a.eachWithLabels(a.logsCommand(), a.outputCommand(), a.cpCommand(), a.execCommand(), a.tunnelCommand())},
		{"Set up:", []*cobra.Command{a.doctorCommand(), a.importCommand(), a.initCommand(), a.schemaCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	root.AddCommand(a.localCommand(), a.versionCommand())
	a.addCompletion(root)
	return root
}

// say tells the user something that is no result.
func (a *app) say(format string, values ...any) {
	if a.logsJSON {
		a.logger().Infof(format, values...)
		return
	}
	fmt.Fprintln(a.stderr, report.Plain(fmt.Sprintf(format, values...)))
}

// holder names this process to others who want the same fleet.
func holder(command string) string {
	host, _ := os.Hostname()
	// In a workflow, the runner's account says nothing about who started it.
	user := cmp.Or(os.Getenv("GITHUB_TRIGGERING_ACTOR"), os.Getenv("GITHUB_ACTOR"), os.Getenv("SUDO_USER"), os.Getenv("USER"))
	if account, err := osuser.Current(); user == "" && err == nil {
		user = account.Username
	}
	if user != "" {
		user += "@"
	}
	return fmt.Sprintf("%s (%s%s, pid %d)", command, user, host, os.Getpid())
}

func pathOf(args []string) string {
	if len(args) == 0 {
		return "."
	}
	return args[0]
}
