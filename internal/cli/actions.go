package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/internal/reconciler/actions"
	"github.com/axsync/axsync/internal/reconciler/github"
	"github.com/axsync/axsync/internal/reconciler/notify"
	"github.com/axsync/axsync/internal/reconciler/review"
	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/sync"
)

// job is one run of plan, apply or drift, whose outcome may go to Markdown, Actions and GitHub.
type job struct {
	*app
	command     *cobra.Command
	flags       githubFlags
	wantsReport bool

	// workflow is nil outside Actions; client and webhook are nil without --report.
	workflow *actions.Job
	client   *github.Client
	webhook  *notify.Webhook

	// checkout is what is known before the command runs.
	checkout struct {
		identity     plan.Identity
		commit, root string
		settings     manifest.Settings
		// hasSettings is false for an axsync.yaml with errors.
		hasSettings bool
		// base has the settings at the pull request's base, or at --base.
		base *manifest.Settings
	}
}

// inCI makes a command pick up its event in GitHub Actions, and report how it went.
func (a *app) inCI(command *cobra.Command) *cobra.Command {
	j, run := &job{app: a, command: command}, command.RunE
	command.Flags().BoolVar(&j.wantsReport, "report", false, "post the outcome to GitHub: a comment, a status, or the drift issue")
	j.flags.register(command.Flags())
	command.RunE = func(_ *cobra.Command, args []string) error {
		return j.run(command.Context(), pathOf(args), func() error { return run(command, args) })
	}
	return command
}

func (j *job) run(ctx context.Context, name string, command func() error) (err error) {
	if j.workflow, err = actions.Detect(); err != nil {
		return err
	}
	if j.workflow == nil && !j.wantsReport && j.output != formatMarkdown {
		return command()
	}
	if err := errors.Join(j.connect(), j.readCheckout(name)); err != nil {
		return err
	}
	if j.checkout.base != nil {
		j.fleet.baseRules = []manifest.Settings{*j.checkout.base}
	}
	if j.client != nil {
		j.fleet.reviews = review.Reviews{Client: j.client}
	}
	markdown := io.Discard
	if j.output == formatMarkdown {
		markdown, j.output, j.stdout = j.stdout, formatText, io.Discard
		if j.command.Name() == "apply" {
			j.stdout = j.stderr // It may ask, and must show first what about.
		}
	}
	j.announce(ctx)
	if err = j.checkName(); err == nil {
		err = command()
	}
	outcome := j.outcome(err)
	_, printErr := io.WriteString(markdown, outcome.Summary(math.MaxInt32))
	failure := errors.Join(printErr, j.tellWorkflow(outcome), j.tellGitHub(ctx, outcome))
	if failure == nil || err == nil || isOnlyDifferences(err) {
		return cmp.Or(failure, err)
	}
	j.say("axsync: %s", failure)
	return err
}

func (j *job) pull() *github.Pull {
	if j.workflow == nil {
		return nil
	}
	return j.workflow.Pull
}

func (j *job) connect() (err error) {
	if !j.wantsReport {
		return nil
	}
	if j.workflow != nil {
		j.flags.repo, j.flags.api = cmp.Or(j.flags.repo, j.workflow.Repo), cmp.Or(j.flags.api, j.workflow.API)
	}
	if j.webhook, err = notificationWebhook(); err != nil {
		return err
	}
	if j.client, err = j.flags.client(); err == nil && j.client == nil {
		return errors.New("outside GitHub Actions, --report needs --github-repo")
	}
	return err
}

// readCheckout leaves a path that is no fleet for the command to complain about.
func (j *job) readCheckout(name string) error {
	c := &j.checkout
	directory, below, err := manifest.FindRoot(pathOnDisk(name))
	if err != nil {
		return nil
	}
	settings, problems := manifest.ReadSettingsIn(os.DirFS(directory), j.fleet.env)
	c.settings, c.hasSettings = settings, len(problems) == 0
	c.identity, _ = j.fleet.identify(c.settings, directory)
	repository, prefix, _ := repositoryAround(directory) // A command that needs the history says why it has none.
	if repository != nil {
		defer repository.Close()
		c.root = prefix
		c.commit, _, _ = repository.Head()
	}
	// The base's rules are those of the path that was asked for: a change can move the root above them.
	asked := path.Join(".", prefix, filepath.ToSlash(below))
	if pull := j.pull(); pull != nil {
		if j.command.Name() == "plan" && j.wantsReport && repository != nil && !hasCheckedOut(repository, *pull) {
			return errNotCheckedOut
		}
		return j.distrust(*pull, j.readBase(*pull, repository, directory, asked))
	}
	if ref, _ := j.command.Flags().GetString("base"); ref != "" && repository != nil {
		if base, err := repository.At(ref); err == nil {
			c.base = settingsAt(base, asked, j.fleet.env)
		}
	}
	return nil
}

var errNotCheckedOut = errors.New("the checkout does not hold the pull request, so its plan would be of other files; " +
	"run on `pull_request`, and give actions/checkout `fetch-depth: 2` or more")

// hasCheckedOut is false under pull_request_target, which checks out the base.
func hasCheckedOut(repository *source.Repository, pull github.Pull) bool {
	for _, ref := range []string{"HEAD", "HEAD^2"} {
		if revision, err := repository.At(ref); err == nil && revision.Commit == pull.Head.Commit {
			return true
		}
	}
	return false
}

var errNoBase = errors.New("the pull request's base, whose rules judge it, is not in the checkout; give actions/checkout `fetch-depth: 2` or more")

// readBase takes the name and the rules from a pull request's base. It returns that commit,
// or "" if the checkout lacks it.
func (j *job) readBase(pull github.Pull, repository *source.Repository, directory, asked string) string {
	if repository == nil {
		return ""
	}
	ref := pull.Base.Commit
	// Actions checks out a test merge, whose first parent can be newer than the event says.
	if merged, err := repository.At("HEAD^2"); err == nil && merged.Commit == pull.Head.Commit && !j.workflow.IsQueued {
		ref = "HEAD^1"
	}
	base, err := repository.At(ref)
	if err != nil {
		return ""
	}
	j.checkout.base = settingsAt(base, asked, j.fleet.env)
	if j.checkout.base != nil {
		j.checkout.identity, _ = j.fleet.identify(*j.checkout.base, directory)
	}
	j.fleet.authors = sync.AuthorsOf(repository, base.Commit, pull.Head.Commit)
	return base.Commit
}

// distrust keeps a fork's pull request offline, and one in a merge queue, which may be a fork's. One with no target is planned offline too.
func (j *job) distrust(pull github.Pull, base string) error {
	if j.command.Name() != "plan" {
		if pull.IsFork() {
			return refuse("a fork's pull request is only planned, offline")
		}
		return nil
	}
	flag := j.command.Flags().Lookup("base")
	switch mustBeOffline := pull.IsFork() || !j.target.local && j.target.substrate == ""; {
	case flag.Value.String() != "":
		return j.withholdSecrets()
	case base == "" && (mustBeOffline || j.wantsReport):
		return errNoBase
	case mustBeOffline:
		return errors.Join(flag.Value.Set(base), j.withholdSecrets())
	}
	return nil
}

// withholdSecrets lets declared secrets load without their values, which an offline plan has no use for.
func (j *job) withholdSecrets() error {
	for _, name := range j.fleet.vars {
		if !strings.Contains(name, "=") {
			if err := os.Setenv(name, review.Placeholder); err != nil {
				return err
			}
		}
	}
	return nil
}

func (j *job) checkName() error {
	c := j.checkout
	if j.pull() != nil && c.base != nil && j.fleet.name == "" && c.settings.Name != c.base.Name && c.base.Name != "" && c.hasSettings {
		return refuse("%s", review.Renamed(c.identity))
	}
	return nil
}

func isOnlyDifferences(err error) bool {
	ending, hasCode := errors.AsType[*exit](err)
	return hasCode && ending.code == exitDifferences
}
