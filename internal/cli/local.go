package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/axsync/axsync/internal/runtime/gateway"
	"github.com/axsync/axsync/internal/runtime/local"
)

// runtimeFlags are taken by `local serve`, and by every command that may start the runtime.
type runtimeFlags struct{ local.Options }

func (r *runtimeFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&r.Sandbox, "sandbox", "", "the embedded runtime's `kind` of sandbox: namespaces, or simulated, which runs nothing (default: as last time)")
	const kept = "; repeatable, kept until given again, and none clears it"
	flags.StringSliceVar(&r.Settings.Resolve, "resolve", nil, "send tasks' connections for a host to an address: `HOST[:PORT]=IP:PORT`"+kept)
	flags.StringSliceVar(&r.Settings.AllowPrivate, "allow-private", nil, "let a host that a Gateway allows be at a private address, by `CIDR-or-host`"+kept)
	flags.StringSliceVar(&r.Settings.GrantSecrets, "grant-secrets", nil, "let an atespace use another namespace's secrets: `ATESPACE=NAMESPACE`"+kept)
	const keptSingle = "; kept until given again, and none clears it"
	flags.StringVar(&r.Settings.Proxy, "proxy", "", "send tasks' connections and image pulls through the HTTP proxy at this `URL`; credentials go in the variable"+keptSingle)
	flags.StringSliceVar(&r.Settings.NoProxy, "no-proxy", nil, "go round the proxy for this `domain-or-CIDR`, as in NO_PROXY"+kept)
	flags.StringSliceVar(&r.Settings.ProxyResolves, "proxy-resolves", nil, "leave it to the proxy to resolve this `host`, *.name or *, and to refuse private addresses"+kept)
	flags.StringVar(&r.Settings.Issuer, "issuer", "", "the issuer's `URL` in tasks' identity tokens"+keptSingle)
	flags.StringVar(&r.Settings.IssuerListen, "issuer-listen", "", "serve the keys of tasks' identity tokens at this `address`"+keptSingle)
	withVariables(flags, "sandbox")
	withVariables(flags, settingFlags...)
}

var settingFlags = []string{"resolve", "allow-private", "grant-secrets", "proxy", "no-proxy", "proxy-resolves", "issuer", "issuer-listen"}

func (r *runtimeFlags) check(flags *pflag.FlagSet) error {
	if flags.Changed("proxy") && strings.Contains(r.Settings.Proxy, "@") {
		return errors.New("--proxy holds credentials, and every user of this machine can read a command line: put the URL in AXSYNC_PROXY")
	}
	return nil
}

// serveArgs leave the proxy out, for its credentials. It follows over the runtime's socket.
func (r *runtimeFlags) serveArgs() []string {
	settings := r.Settings
	settings.Proxy = ""
	return append([]string{"local", "serve", "--paused", "--sandbox=" + r.Sandbox}, settings.Flags()...)
}

// ensureRuntime returns the home twice if it had to start the runtime.
func (a *app) ensureRuntime(ctx context.Context) (home, started local.Home, err error) {
	if home, err = local.DefaultHome(); err != nil {
		return "", "", err
	}
	runtime := a.target.runtime
	var before local.Status
	if len(runtime.Settings.Flags()) > 0 {
		if before, err = local.Inspect(ctx, home); err != nil {
			return "", "", err
		}
	}
	isNew, err := local.Ensure(ctx, home, runtime.Options, runtime.serveArgs())
	if after := before.Settings.With(runtime.Settings).Masked(); err == nil && before.Running && !after.Equal(before.Settings) {
		a.say("The embedded runtime now has %s; it had %s.", after, before.Settings)
	}
	if !isNew || err != nil {
		return home, "", err
	}
	now, _ := local.Inspect(ctx, home)
	if !a.ownsRuntime {
		a.say("Started the embedded runtime in %s; `axsync local down` stops it.", home)
	}
	if !now.Settings.Equal(gateway.Settings{}.With(runtime.Settings).Masked()) {
		a.say("The embedded runtime has %s, as last time.", now.Settings)
	}
	return home, home, nil
}

// atHome runs a command on the embedded runtime's home.
func atHome(run func(ctx context.Context, home local.Home, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		home, err := local.DefaultHome()
		if err != nil {
			return err
		}
		return run(command.Context(), home, args)
	}
}

func (a *app) localCommand() *cobra.Command {
	var runtime runtimeFlags
	serve := &cobra.Command{
		Use:     "serve",
		Short:   "Run the embedded runtime in the foreground",
		Example: "  axsync local serve --sandbox simulated",
		Args:    cobra.NoArgs,
		PreRunE: func(command *cobra.Command, _ []string) error { return runtime.check(command.Flags()) },
		RunE: atHome(func(ctx context.Context, home local.Home, _ []string) (err error) {
			if runtime.Cluster, err = local.ClusterFromEnv(); err != nil {
				return err
			}
			runtime.Version = version()
			return local.Serve(ctx, home, runtime.Options, a.logger())
		}),
	}
	runtime.register(serve.Flags())
	serve.Flags().BoolVar(&runtime.Paused, "paused", false, "bring no task back until a command asks for that, as apply does")
	command := &cobra.Command{
		Use:     "local",
		Short:   "Manage the embedded runtime",
		Long:    "The embedded runtime serves Substrate's API on this machine. It lives in\n$AXSYNC_HOME, by default $XDG_STATE_HOME/axsync.",
		Example: "  axsync local status",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(a.withLogFormat(serve), a.secretCommand(), a.deniedCommand(), a.keysCommand(), &cobra.Command{
		Use:     "status",
		Short:   "Show the embedded runtime's process, version, tasks and disk use",
		Example: "  axsync local status -o json",
		Args:    cobra.NoArgs,
		RunE:    atHome(a.localStatus),
	}, &cobra.Command{
		Use:     "down",
		Short:   "Suspend every task and stop the embedded runtime",
		Long:    "Suspend every task and stop the embedded runtime. The next apply or run\nbrings the tasks back with their files. It refuses while a loop uses the runtime.",
		Example: "  axsync local down",
		Args:    cobra.NoArgs,
		RunE:    atHome(func(ctx context.Context, home local.Home, _ []string) error { return local.Down(ctx, home) }),
	})
	return command
}

func (a *app) localStatus(ctx context.Context, home local.Home, _ []string) error {
	status, err := local.Inspect(ctx, home)
	if err != nil {
		return err
	}
	text := fmt.Sprintf("Not running in %s.", home)
	if status.Running {
		facts := []string{fmt.Sprintf("Running in %s: pid %d", home, status.PID), "sandbox " + status.Sandbox}
		for _, state := range slices.Sorted(maps.Keys(status.Actors)) {
			word := strings.ToLower(state)
			if status.Paused && word == "running" {
				word = "paused until the next apply or run"
			}
			facts = append(facts, fmt.Sprintf("%d %s", status.Actors[state], word))
		}
		if len(status.Settings.Flags()) > 0 {
			facts = append(facts, "with "+status.Settings.String())
		}
		text = strings.Join(facts, ", ") + "."
	}
	lines := []string{text}
	switch {
	case status.Version == version():
		lines = append(lines, "Version "+version()+".")
	case status.Running:
		lines = append(lines, fmt.Sprintf("Version %s, and this command is %s; after `axsync local down`, the next start upgrades it.",
			cmp.Or(status.Version, "unknown"), version()))
	}
	disk := home.DiskUse()
	size := func(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
	lines = append(lines, fmt.Sprintf("Disk: %s (tasks and tags %s, images %s).", size(disk.Total), size(disk.Tasks), size(disk.Images)))
	return a.printLines(struct {
		local.Status
		Disk local.DiskUse `json:"disk"`
	}{status, disk}, lines)
}
