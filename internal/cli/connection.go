package cli

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/axsync/axsync/internal/reconciler/kube"
	"github.com/axsync/axsync/internal/reconciler/rotating"
	"github.com/axsync/axsync/internal/runtime/local"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/sync"
)

const (
	clusterLag        = 15 * time.Second
	clusterCheckpoint = 15 * time.Minute
	clusterCaveat     = "On a cluster, an egress change takes up to 15 s to hold, and TLS connections that are already open stay open unless egress.cutOpenConnections is set."
)

// redisFlags say how to reach one Redis.
type redisFlags struct{ name, url, passwordFile, caFile, certificate string }

func (r *redisFlags) register(flags *pflag.FlagSet, name, what string) {
	r.name = name
	flags.StringVar(&r.url, name, "", "the `URL` of "+what)
	flags.StringVar(&r.passwordFile, name+"-password-file", "", "a `file` with its password, in place of $"+r.passwordVariable())
	flags.StringVar(&r.caFile, name+"-ca-file", "", "a `file` with its CA, for a rediss URL")
	flags.StringVar(&r.certificate, name+"-cert", "", "a `file` with a client certificate and key for it")
	withVariables(flags, name, name+"-password-file", name+"-ca-file", name+"-cert")
}

func (r *redisFlags) passwordVariable() string {
	return "AXSYNC_" + strings.ToUpper(strings.ReplaceAll(r.name, "-", "_")) + "_PASSWORD"
}

// through takes a nil dial for the plain network.
func (r *redisFlags) through(dial rotating.Dialer) state.Redis {
	file := func(suffix, path string) rotating.Value { return rotating.File("--"+r.name+suffix, path) }
	server := state.Redis{
		URL: r.url, Password: file("-password-file", r.passwordFile), Dial: dial,
		TLS: rotating.TLS{CA: file("-ca-file", r.caFile), Certificate: file("-cert", r.certificate)},
	}
	if password := os.Getenv(r.passwordVariable()); password != "" && server.Password == nil {
		server.Password = func(context.Context) ([]byte, error) { return []byte(password), nil }
	}
	return server
}

// connection is an open target.
type connection struct {
	sync.Target
	// home is the embedded runtime's, if that is the target; started is too, if this command started it.
	home, started local.Home
	// cluster and dial are nil without --context.
	cluster *kube.Cluster
	dial    rotating.Dialer
}

func (a *app) connect(ctx context.Context) (*connection, error) {
	if err := a.target.check(); err != nil {
		return nil, err
	}
	operator, err := a.operatorRules()
	if err != nil {
		return nil, err
	}
	c := &connection{Target: sync.Target{Operator: operator}}
	if err = a.openRuntime(ctx, c); err == nil {
		if err = a.openState(ctx, c); err != nil && a.target.stateIsOptional {
			c.State, err = state.Unavailable{Err: err}, nil
		}
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// openRuntime opens Substrate and its router.
func (a *app) openRuntime(ctx context.Context, c *connection) (err error) {
	t := a.target
	c.EgressCaveat, c.EgressLag, c.RunnerImage = clusterCaveat, clusterLag, t.runnerImage
	c.IsCluster, c.DefaultCheckpoint = true, clusterCheckpoint
	if t.local {
		if c.home, c.started, err = a.ensureRuntime(ctx); err != nil {
			return err
		}
		t.substrate, c.EgressCaveat = "unix://"+c.home.ControlSocket(), ""
	}
	// A socket is the embedded runtime's, which brings its own images and router.
	if socket, isSocket := substrate.SocketPath(t.substrate); isSocket {
		c.IsCluster, c.EgressLag, c.DefaultCheckpoint = false, 0, 0
		if cluster, _ := local.ClusterFromEnv(); cluster != nil {
			c.IsCluster, c.EgressLag, c.DefaultCheckpoint = true, cluster.PolicyLag, cluster.Checkpoint
		}
		c.DefaultImage, c.RunnerImage = local.HostImage, cmp.Or(c.RunnerImage, local.RunnerImage)
		c.home = local.HomeAround(socket)
		if c.home != "" {
			t.router = cmp.Or(t.router, "unix://"+c.home.RouterSocket())
		}
	}
	config, err := c.substrateConfig(ctx, t)
	if err != nil {
		return err
	}
	if c.Substrate, err = substrate.Dial(config); err != nil || t.router == "" {
		return err
	}
	routerTLS := rotating.TLS{CA: config.TLS.CA, Certificate: rotating.File("--router-cert", t.routerCertificate)}
	if _, err := routerTLS.Config(ctx, ""); err != nil {
		return err
	}
	c.Router, err = substrate.NewRouter(substrate.RouterConfig{Address: t.router, TLS: routerTLS, Dial: c.dial})
	return err
}

// substrateConfig reads each credential once, so that a wrong one is an error now and not at each call.
func (c *connection) substrateConfig(ctx context.Context, t targetFlags) (config substrate.Config, err error) {
	config = substrate.Config{
		HasNoPools: !c.IsCluster, Address: t.substrate, ServerName: t.serverName, Token: rotating.File("--token-file", t.tokenFile),
		TLS: rotating.TLS{CA: rotating.File("--ca-file", t.caFile), Certificate: rotating.File("--client-cert", t.certificate)},
	}
	if t.kubeContext != "" {
		if _, isSocket := substrate.SocketPath(t.substrate); isSocket {
			return config, errors.New("--context and a Unix socket name two targets; give one")
		}
		if err := c.openCluster(t.kubeContext); err != nil {
			return config, err
		}
		config.Dial = c.dial
		if config.TLS.CA == nil {
			config.TLS.CA = c.cluster.TrustBundle(substrate.TrustSigner, substrate.TrustLabel)
		}
		if config.Token == nil && config.TLS.Certificate == nil {
			config.Token = c.cluster.Token(t.serviceAccount, substrate.TokenAudience)
		}
	}
	if _, err = config.TLS.Config(ctx, ""); err == nil && config.Token != nil {
		_, err = config.Token(ctx)
	}
	return config, err
}

func (c *connection) openCluster(kubeContext string) (err error) {
	if c.cluster, err = kube.Open(kubeContext); err == nil {
		c.dial = c.cluster.Dial
	}
	return err
}

func (a *app) openState(ctx context.Context, c *connection) (err error) {
	if a.target.redis.url == "" {
		c.State, err = state.OpenSQLite(ctx, c.home.StateFile())
		return err
	}
	redis := a.target.redis.through(c.dial)
	c.State, err = redis.Open(ctx)
	if _, isAway := errors.AsType[net.Error](err); isAway && a.target.awaitsRedis {
		c.State, err = redis.Connect()
	}
	return err
}

func (c *connection) close() {
	if c.Substrate != nil {
		_ = c.Substrate.Close()
	}
	if c.Router != nil {
		c.Router.Close()
	}
	if c.State != nil {
		_ = c.State.Close()
	}
	if c.cluster != nil {
		c.cluster.Close()
	}
}

// checkWritable finds, before anything is planned, what only an apply would miss.
func (c *connection) checkWritable() error {
	if c.RunnerImage == "" {
		return errors.New("a cluster needs --runner-image: an image with ax-task-runner at its root")
	}
	return nil
}

// wakeTasks has a paused embedded runtime bring back the tasks that ran when it stopped, but
// for those that are held by now. It does not wait for their boots.
func (c *connection) wakeTasks(ctx context.Context) error {
	if c.home == "" {
		return nil
	}
	return local.Unpause(ctx, c.home)
}

// startsTasks is the annotation of a command for which connected calls wakeTasks.
const startsTasks = "axsync-starts-tasks"

func startingTasks(command *cobra.Command) *cobra.Command {
	if command.Annotations == nil {
		command.Annotations = map[string]string{}
	}
	command.Annotations[startsTasks] = "true"
	return command
}

// connected runs a command that needs the target and no manifests.
func (a *app) connected(run func(ctx context.Context, target sync.Target, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		connection, err := a.connect(command.Context())
		if err != nil {
			return err
		}
		defer connection.close()
		wake, _ := command.Flags().GetBool("wake") // false where there is no such flag
		if wake || command.Annotations[startsTasks] != "" {
			if err := connection.wakeTasks(command.Context()); err != nil {
				return err
			}
		}
		return run(command.Context(), connection.Target, args)
	}
}
