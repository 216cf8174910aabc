package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/reconciler/doctor"
	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/internal/runtime/local"
	"github.com/axsync/axsync/internal/runtime/sandbox"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/sync"
)

// githubPatience keeps a rate limit from holding up the other findings.
const githubPatience = 30 * time.Second

// checkup is one run of doctor.
type checkup struct {
	*app
	doctor.Report
	git    source.GitOptions
	github githubFlags
	canary bool
}

func (a *app) doctorCommand() *cobra.Command {
	c := &checkup{app: a}
	command := &cobra.Command{
		Use:   "doctor [PATH]",
		Short: "Check what axsync depends on, and say how to fix it",
		Long: "Check whatever the flags name: Substrate's API, the roles, the router, the runner\n" +
			"image, Redis, Git and GitHub; with no cluster, this machine's namespaces. Roles\n" +
			"are checked in the atespaces of the fleet at PATH or in --repo, or else in -a.",
		Example: "  axsync doctor\n  axsync doctor --context prod --redis redis://redis.axsync.svc:6379 --canary fleet",
		Args:    cobra.MaximumNArgs(1),
		RunE:    func(command *cobra.Command, args []string) error { return c.run(command.Context(), args) },
	}
	flags := command.Flags()
	flags.BoolVar(&c.canary, "canary", false, "also start a task that does nothing, and delete it")
	flags.StringVar(&c.git.URL, "repo", "", "the `URL` of a Git repository to pull")
	flags.StringVar(&c.git.Branch, "branch", "", "its `branch`")
	flags.StringVar(&c.git.SSHKeyFile, "ssh-key", "", "a `file` with its SSH key")
	flags.StringVar(&c.git.KnownHostsFile, "known-hosts", "", "its known_hosts `file`")
	withVariables(flags, "repo", "branch", "ssh-key", "known-hosts")
	c.github.register(flags)
	return a.withTarget(command)
}

func (c *checkup) run(ctx context.Context, args []string) error {
	hasTarget := c.target.local || c.target.substrate != ""
	if c.canary && !hasTarget {
		return c.target.check()
	}
	c.checkGitHub(ctx)
	atespaces := c.checkFleet(ctx, args)
	if len(atespaces) == 0 {
		atespaces = []string{cmp.Or(c.fleet.atespace, "default")}
	}
	if c.target.substrate == "" {
		c.checkNamespaces(ctx)
		hasTarget = c.checkHome(ctx) && hasTarget
	}
	var target connection
	defer target.close()
	if hasTarget {
		c.checkRuntime(ctx, &target, atespaces)
	}
	if c.target.redis.url != "" {
		c.Redis(ctx, c.target.redis.through(target.dial))
	}
	return c.show()
}

func (c *checkup) show() error {
	var lines []string
	for _, finding := range c.Findings {
		lines = append(lines, fmt.Sprintf("%-7s  %s: %s", finding.Status, finding.Check, finding.Message))
		if finding.Fix != "" {
			lines = append(lines, "         fix: "+finding.Fix)
		}
	}
	failures := c.Count(doctor.Failure)
	err := c.printLines(c.Report, append(lines, display.Count(failures, "failure")+", "+display.Count(c.Count(doctor.Warning), "warning")+"."))
	if err == nil && failures > 0 {
		return &exit{code: exitError}
	}
	return err
}

func (c *checkup) checkGitHub(ctx context.Context) {
	client, err := c.github.client()
	if err != nil {
		c.Fail("github", err, "correct the GitHub flags")
	}
	c.git.Token = c.github.gitToken(c.git.URL, client)
	if client != nil {
		ctx, cancel := context.WithTimeout(ctx, githubPatience)
		defer cancel()
		c.GitHub(ctx, client, c.git.Branch)
	}
}

// checkFleet returns the atespaces of the fleet, if one is named.
func (c *checkup) checkFleet(ctx context.Context, args []string) (atespaces []string) {
	var loaded *sync.Loaded
	var err error
	switch {
	case c.git.URL != "":
		if loaded, err = c.pull(ctx, pathOf(args)); err != nil {
			c.Fail("git", err, "check --repo, --branch and PATH, and the token in GITHUB_TOKEN or AXSYNC_GIT_TOKEN, or --ssh-key and --known-hosts")
			return nil
		}
		c.Pass("git", "%s is at %s", display.Redact(c.git.URL), loaded.Commit)
	case len(args) > 0:
		fleet, err := c.readFleet(args[0])
		if err != nil {
			c.Fail("fleet", err, "check PATH")
			return nil
		}
		loaded = fleet.Loaded
	default:
		return nil
	}
	if len(loaded.Errors) > 0 {
		c.Fail("fleet", fmt.Errorf("the manifests have %s, such as %s", display.Count(len(loaded.Errors), "error"), loaded.Errors[0]), "`axsync validate` lists them all")
		return nil
	}
	for key := range loaded.Fleet.Tasks.All() {
		atespaces = append(atespaces, key.Atespace)
	}
	c.Pass("fleet", "it is valid, with %s", display.Count(len(atespaces), "task"))
	slices.Sort(atespaces)
	return slices.Compact(atespaces)
}

// pull uses a cache of its own, since a loop may be using the usual one.
func (c *checkup) pull(ctx context.Context, below string) (*sync.Loaded, error) {
	options, err := c.fleet.options()
	if err != nil {
		return nil, err
	}
	if c.git.CacheDir, err = os.MkdirTemp("", "axsync-doctor"); err != nil {
		return nil, err
	}
	defer os.RemoveAll(c.git.CacheDir)
	git, err := source.OpenGit(c.git)
	if err != nil {
		return nil, err
	}
	defer git.Close()
	revision, _, err := git.Poll(ctx)
	if err != nil {
		return nil, err
	}
	desired := sync.Desired{Path: path.Clean(below), Options: options}
	return desired.Load(revision)
}

func (c *checkup) checkNamespaces(ctx context.Context) {
	const fix = "do as it says, or use a cluster, or --sandbox simulated, which runs nothing"
	switch err := sandbox.Check(); {
	case err == nil:
		c.Pass("namespaces", "the embedded runtime can confine tasks on this machine")
		c.checkLimits(ctx)
	case c.target.local && c.target.runtime.Sandbox != local.Simulated:
		c.Fail("namespaces", err, fix)
	default:
		c.Warn("namespaces", err.Error(), fix)
	}
}

// checkLimits asks the runtime if one runs, since that may be in another cgroup than this command.
func (c *checkup) checkLimits(ctx context.Context) {
	var status local.Status
	home, err := local.DefaultHome()
	if err == nil {
		status, err = local.Inspect(ctx, home)
	}
	if !status.Running || status.Sandbox == local.Simulated {
		status.Unenforced, err = sandbox.Unenforced()
	} else if status.Version == "" {
		status.Unenforced = "the running runtime is an older one, which may enforce no limit"
	}
	switch {
	case err != nil:
		c.Fail("limits", err, "run doctor again")
	case status.Unenforced != "":
		c.Warn("limits", status.Unenforced, "use a machine with cgroup v2 and systemd; after `axsync local down`, the runtime asks again")
	default:
		c.Pass("limits", "the kernel enforces CPU and memory limits")
	}
}

// checkHome reads the embedded runtime's files, if it has any, and reports whether it can start.
func (c *checkup) checkHome(ctx context.Context) (canStart bool) {
	home, err := local.DefaultHome()
	if _, missing := os.Stat(string(home)); err != nil || missing != nil {
		return true
	}
	if _, missing := os.Stat(home.StateFile()); missing == nil && c.target.redis.url == "" {
		c.Check("state", state.CheckSQLite(ctx, home.StateFile()), home.StateFile()+" is sound")
	}
	return c.Check("home", home.CheckRecords(), "the embedded runtime can take up its tasks")
}

func (c *checkup) checkRuntime(ctx context.Context, target *connection, atespaces []string) {
	if err := c.openRuntime(ctx, target); err != nil {
		c.Fail("api", err, "correct the target's flags")
		return
	}
	writable := c.API(ctx, target.Substrate) && c.Roles(ctx, target.Substrate, atespaces)
	c.Router(ctx, target.Router, atespaces[0])
	runner := target.RunnerImage
	if runner != local.RunnerImage {
		runner = c.RunnerImage(ctx, runner)
	}
	switch {
	case !c.canary:
	case !writable || runner == "":
		c.Fail("canary", errors.New("it was not started"), "fix the findings about the API, the roles and the runner image")
	default:
		// The runner's image is the one that is sure to exist, and an idle task needs nothing in it.
		c.Canary(ctx, doctor.Canary{
			Substrate: target.Substrate, Router: target.Router,
			Atespace: atespaces[0], Image: cmp.Or(target.DefaultImage, runner), RunnerImage: runner,
		})
	}
}
