package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"
	stdsync "sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/sync"
)

type runOptions struct {
	git                     source.GitOptions
	github                  githubFlags
	listen, publicURL       string
	interval, driftInterval time.Duration
	driftRate               float64
	selfHeal, allowPrune    bool
}

func (a *app) runCommand() *cobra.Command {
	var options runOptions
	command := &cobra.Command{
		Use:   "run [PATH]",
		Short: "Keep the fleet in step with a directory or a Git branch",
		Long: "Watch PATH, or pull --repo, and apply each revision. Between revisions, look for\n" +
			"drift and heal it. With --repo, PATH is inside the repository.",
		Example: "  axsync run --local examples/fleet\n  axsync run --local --repo https://github.com/acme/agents --branch main fleet",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.run(command.Context(), pathOf(args), options)
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.git.URL, "repo", "", "the Git repository to pull: an HTTPS or SSH `URL`, or a path")
	flags.StringVar(&options.git.Branch, "branch", "", "the `branch` or tag to follow (default: the repository's own)")
	flags.StringVar(&options.git.SSHKeyFile, "ssh-key", "", "a `file` with the key for an SSH repository (default: the agent)")
	flags.StringVar(&options.git.KnownHostsFile, "known-hosts", "", "a known_hosts `file` for an SSH repository")
	flags.StringVar(&options.git.CacheDir, "cache-dir", "", "the `directory` that keeps the pulled repository")
	flags.DurationVar(&options.interval, "interval", 10*time.Second, "how often to look for a new commit")
	flags.DurationVar(&options.driftInterval, "drift-interval", time.Minute, "how often to compare the whole fleet with Substrate")
	flags.Float64Var(&options.driftRate, "drift-rate", 2000, "how many egress policies a second that comparison may read; 0 is no limit")
	flags.BoolVar(&options.selfHeal, "self-heal", true, "undo drift; if false, only report it")
	flags.BoolVar(&options.allowPrune, "allow-prune", false, "allow removing every task, or more than ten at once")
	flags.StringVar(&options.listen, "listen", "", "serve the web page, /metrics, /webhook, /healthz and /readyz on this `address`, such as localhost:8080")
	flags.StringVar(&options.publicURL, "public-url", "", "the `URL` at which people reach that page, for links from commit statuses")
	withVariables(flags, "listen", "public-url", "repo", "branch", "ssh-key", "known-hosts", "cache-dir")
	options.github.register(flags)
	return a.withTarget(command)
}

func (a *app) run(ctx context.Context, name string, options runOptions) (err error) {
	if name == pipedPath {
		return errPipedRun
	}
	if options.interval <= 0 || options.driftInterval <= 0 {
		return errors.New("--interval and --drift-interval must be above zero")
	}
	logger := a.logger()
	loop := &sync.Loop{
		Holder: holder("run"), Interval: options.interval, DriftInterval: options.driftInterval, DriftRate: options.driftRate,
		SelfHeal: options.selfHeal, AllowPrune: options.allowPrune, Log: logger,
	}
	if loop.Desired.Options, err = a.fleet.options(); err != nil {
		return err
	}
	if err := a.target.check(); err != nil {
		return err
	}
	reporting, err := openReporting(options)
	if err != nil {
		return err
	}
	if reporting.monitoring, err = openMonitoring(ctx, options, reporting.listener, logger); err != nil {
		return err
	}
	defer reporting.monitoring.flush()
	reporting.flags, reporting.monitoring.page.Flags = a.publicFlags(), a.pageFlags()
	options.git.Token = options.github.gitToken(options.git.URL, reporting.github)
	follow := a.watchDirectory
	if options.git.URL != "" {
		follow = a.pullRepository
	}
	if err := follow(loop, name, options); err != nil {
		return err
	}
	defer loop.Source.Close()

	a.ownsRuntime, a.target.awaitsRedis = true, true
	connection, err := a.connect(ctx)
	if err != nil {
		return err
	}
	defer connection.close()
	if err := connection.checkWritable(); err != nil {
		return err
	}
	leave, err := connection.follow(loop.Holder)
	if err != nil {
		return err
	}
	defer leave()
	loop.Target = connection.Target
	if loop.Target.Router == nil {
		logger.Warn("with no --router, tasks that finish are not noticed and keep their workers")
	}
	reporting.monitoring.noteSandbox(ctx, connection.home)
	stopReporting := reporting.start(ctx, loop, options)
	var keeper stdsync.WaitGroup
	if connection.home != "" {
		keeper.Go(func() { a.keepRuntime(ctx, connection, loop) })
	}
	loop.Run(ctx)
	stopReporting()
	keeper.Wait()

	leave()
	return connection.stopOwnRuntime(context.WithoutCancel(ctx), logger)
}

func (a *app) watchDirectory(loop *sync.Loop, name string, options runOptions) error {
	if options.git.Branch != "" {
		return errors.New("--branch needs --repo")
	}
	root, below, err := manifest.FindRoot(name)
	if err != nil {
		return err
	}
	repository, prefix, err := repositoryAround(root)
	if err != nil {
		return err
	}
	if loop.Source, err = source.WatchDir(root); err != nil {
		return err
	}
	loop.Desired.Path, loop.Identify = filepath.ToSlash(below), a.identifier(root)
	loop.Repository, loop.Prefix = func() *source.Repository { return repository }, prefix
	loop.Project = a.projectAt(root)
	loop.Log.Info("watching", "directory", name)
	return nil
}

func (a *app) pullRepository(loop *sync.Loop, name string, options runOptions) error {
	if !filepath.IsLocal(name) {
		return fmt.Errorf("with --repo, PATH is inside the repository, and %q is not", name)
	}
	git, err := source.OpenGit(options.git)
	if err != nil {
		return err
	}
	loop.Source, loop.Repository, loop.Desired.Path = git, git.Repository, path.Clean(filepath.ToSlash(name))
	repository, err := filepath.Abs(strings.TrimSuffix(strings.TrimRight(display.Redact(options.git.URL), "/"), ".git"))
	loop.Identify = a.identifier(filepath.Join(repository, name))
	loop.Project = a.projectIn(git.Repository(), loop.Desired.Path)
	loop.Log.Info("following", "repo", display.Redact(options.git.URL), "branch", cmp.Or(options.git.Branch, "(default)"))
	return err
}

func (a *app) identifier(directory string) func(manifest.Settings) (plan.Identity, error) {
	return func(settings manifest.Settings) (plan.Identity, error) {
		return a.fleet.identify(settings, a.target.nameFrom(directory))
	}
}
