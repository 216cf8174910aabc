package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/axsync/axsync/substrate"
)

// targetFlags say where tasks run. They never come from the repository, so a pull request
// cannot redirect a token.
type targetFlags struct {
	// stateIsOptional lets the command go on when the store cannot be opened.
	stateIsOptional bool
	// awaitsRedis lets a loop start while Redis does not answer.
	awaitsRedis bool

	local                          bool
	runtime                        runtimeFlags
	substrate, router              string
	kubeContext, serviceAccount    string
	serverName, tokenFile, caFile  string
	certificate, routerCertificate string
	runnerImage                    string
	redis                          redisFlags
}

// withTarget gives a command the target flags.
func (a *app) withTarget(command *cobra.Command) *cobra.Command {
	t, flags := &a.target, command.Flags()
	flags.SortFlags = false
	flags.BoolVar(&t.local, "local", false, "use the embedded runtime, and start it if need be")
	t.runtime.register(flags)
	flags.StringVar(&t.substrate, "substrate", "", "Substrate's API `address`: HOST:PORT or unix:///PATH")
	flags.StringVar(&t.kubeContext, "context", "", "reach a cluster through this kubeconfig `context`, with kubectl")
	flags.StringVar(&t.serviceAccount, "service-account", "axsync/axsync", "with --context, the `NAMESPACE/NAME` to act as")
	t.redis.register(flags, "redis", "the Redis that holds the state")
	flags.StringVar(&t.router, "router", "", "Substrate's router `address`, through which exit codes and logs are read")
	flags.StringVar(&t.tokenFile, "token-file", "", "a `file` with the token for Substrate")
	flags.StringVar(&t.certificate, "client-cert", "", "a `file` with a client certificate and key for Substrate, in place of a token")
	flags.StringVar(&t.caFile, "ca-file", "", "a `file` with the CA of Substrate and its router")
	flags.StringVar(&t.serverName, "server-name", substrate.DefaultServerName, "the `name` in Substrate's certificate")
	flags.StringVar(&t.routerCertificate, "router-cert", "", "a `file` with the client certificate and key for the router")
	flags.StringVar(&t.runnerImage, "runner-image", "", "the `image` that holds ax-task-runner, for new tasks on a cluster")
	withVariables(flags, "local", "substrate", "context", "service-account", "router", "token-file", "client-cert", "ca-file", "server-name", "router-cert", "runner-image")
	command.PreRunE = func(*cobra.Command, []string) error {
		a.flags = flags
		t.stateIsOptional = command.Annotations[withoutState] != ""
		return cmp.Or(t.choose(flags), t.runtime.check(flags))
	}
	return command
}

// choose lets a flag win over a variable that names the other kind of target.
func (t *targetFlags) choose(flags *pflag.FlagSet) error {
	clusterByFlag := flags.Changed("substrate") || flags.Changed("context")
	for _, name := range settingFlags {
		if flags.Changed(name) && (clusterByFlag || !t.local) {
			return fmt.Errorf("--%s is a setting of the embedded runtime, and needs --local", name)
		}
	}
	if t.kubeContext != "" {
		t.substrate = cmp.Or(t.substrate, substrate.DefaultServerName+":443")
		// The router admits nobody without a certificate, and only a pod can be issued one.
		if t.routerCertificate != "" {
			t.router = cmp.Or(t.router, "atenet-router.ate-system.svc:443")
		}
	}
	if !t.local || t.substrate == "" {
		return nil
	}
	switch byFlag := flags.Changed("local"); {
	case byFlag == clusterByFlag:
		return errors.New("--local and --substrate name two targets, as do --local and --context; give one")
	case byFlag:
		*t = targetFlags{local: true, runtime: t.runtime, redis: t.redis, stateIsOptional: t.stateIsOptional}
	default:
		t.local = false
	}
	return nil
}

// nameFrom is the directory that may name the fleet, if the target allows that.
func (t *targetFlags) nameFrom(directory string) string {
	if t.local {
		return directory
	}
	return ""
}

func (t *targetFlags) check() error {
	switch {
	case !t.local && t.substrate == "":
		return errors.New("no target: give --local for the embedded runtime, or --substrate ADDR --redis URL for a cluster")
	case !t.local && t.redis.url == "":
		return errors.New("--substrate needs --redis URL, where axsync keeps its state, and so does --context")
	}
	return nil
}
