package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/axsync/axsync/internal/reconciler/github"
	"github.com/axsync/axsync/internal/reconciler/notify"
)

type githubFlags struct {
	repo, api, appKeyFile string
	appID                 int64
}

func (g *githubFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&g.repo, "github-repo", "", "the `OWNER/NAME` to report to, with $GITHUB_TOKEN or an App")
	flags.StringVar(&g.api, "github-api", "", "the root `URL` of GitHub's API, used as given (default https://api.github.com)")
	flags.Int64Var(&g.appID, "github-app-id", 0, "the `ID` of a GitHub App that is installed on the repository")
	flags.StringVar(&g.appKeyFile, "github-app-key", "", "a `file` with that App's private key")
	withVariables(flags, "github-repo", "github-api", "github-app-id", "github-app-key")
}

// client is nil without --github-repo.
func (g *githubFlags) client() (*github.Client, error) {
	config := github.Config{Repo: g.repo, API: g.api, Token: os.Getenv("GITHUB_TOKEN"), App: github.App{ID: g.appID}}
	switch {
	case g.repo == "":
		return nil, nil
	case (g.appID == 0) != (g.appKeyFile == ""):
		return nil, errors.New("--github-app-id and --github-app-key go together")
	case g.appID != 0:
		var err error
		if config.App.Key, err = os.ReadFile(g.appKeyFile); err != nil {
			// The path is not quoted, since the key itself may have been given in its place.
			return nil, fmt.Errorf("--github-app-key must name a file: %w", errors.Unwrap(err))
		}
	case config.Token == "":
		return nil, errors.New("--github-repo needs a token in GITHUB_TOKEN, or --github-app-id and --github-app-key")
	}
	return github.NewClient(config)
}

// gitToken keeps GitHub's token from any host but GitHub's own, and out of plain HTTP. Client may be nil.
func (g *githubFlags) gitToken(repository string, client *github.Client) func(context.Context) (string, error) {
	token := os.Getenv("AXSYNC_GIT_TOKEN")
	if token == "" && g.serves(repository) {
		if client != nil {
			return client.Token
		}
		token = os.Getenv("GITHUB_TOKEN")
	}
	if token == "" {
		return nil
	}
	return func(context.Context) (string, error) { return token, nil }
}

func (g *githubFlags) serves(repository string) bool {
	remote, remoteErr := url.Parse(repository)
	api, apiErr := url.Parse(cmp.Or(g.api, github.DefaultAPI))
	return errors.Join(remoteErr, apiErr) == nil && remote.Scheme == api.Scheme &&
		remote.Hostname() == strings.TrimPrefix(api.Hostname(), "api.")
}

// notificationWebhook is nil unless one is set. It has no flag, because its URL is a secret.
func notificationWebhook() (*notify.Webhook, error) {
	address := os.Getenv("AXSYNC_NOTIFY_URL")
	if address == "" {
		return nil, nil
	}
	webhook, err := notify.NewWebhook(address)
	if err != nil {
		return nil, fmt.Errorf("AXSYNC_NOTIFY_URL: %w", err)
	}
	return webhook, nil
}

// webAddress is where people see the repository, and empty without --github-repo.
func (g *githubFlags) webAddress() string {
	api, err := url.Parse(cmp.Or(g.api, github.DefaultAPI))
	if err != nil || g.repo == "" {
		return ""
	}
	return (&url.URL{Scheme: api.Scheme, Host: strings.TrimPrefix(api.Host, "api."), Path: g.repo}).String()
}
