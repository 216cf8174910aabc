package github

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"unicode"

	"github.com/bradleyfalzon/ghinstallation/v2"

	"github.com/axsync/axsync/internal/display"
)

// App is a GitHub App that is installed on the repository.
type App struct {
	ID int64
	// Key is the App's private key, in PEM.
	Key []byte
}

// credentials is an http.RoundTripper that adds a token to each request.
type credentials struct {
	token func(context.Context) (string, error)
	// sent is the token of the last request, which no error may quote.
	sent atomic.Pointer[string]
}

func newCredentials(config Config, root *url.URL) (*credentials, error) {
	if config.App.ID != 0 {
		signer, err := ghinstallation.NewAppsTransport(http.DefaultTransport, config.App.ID, config.App.Key)
		if err != nil {
			return nil, errors.New("the GitHub App's key is not an RSA private key in PEM")
		}
		signer.BaseURL, signer.Client = strings.TrimSuffix(root.String(), "/"), newHTTPClient(nil)
		return &credentials{token: (&installation{signer: signer, root: root, repo: config.Repo}).token}, nil
	}
	token := strings.TrimSpace(config.Token)
	if token == "" || strings.ContainsFunc(token, unicode.IsControl) {
		return nil, errors.New("the GitHub token is empty or has more than one line")
	}
	return &credentials{token: func(context.Context) (string, error) { return token, nil }}, nil
}

func (c *credentials) RoundTrip(request *http.Request) (*http.Response, error) {
	token, err := c.token(request.Context())
	if err != nil {
		return nil, err
	}
	c.sent.Store(&token)
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+token)
	return http.DefaultTransport.RoundTrip(request)
}

func (c *credentials) redact(text string) string {
	if token := c.sent.Load(); token != nil {
		return display.Mask(text, *token)
	}
	return text
}

// installation buys tokens with an App's key, a new one as each expires.
type installation struct {
	signer *ghinstallation.AppsTransport
	root   *url.URL
	repo   string

	mutex  sync.Mutex
	tokens *ghinstallation.Transport
}

func (i *installation) token(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	i.mutex.Lock()
	defer i.mutex.Unlock()
	if i.tokens == nil {
		owner, name, _ := strings.Cut(i.repo, "/")
		found, _, err := newAPI(i.root, i.signer).Apps.FindRepositoryInstallation(ctx, owner, name)
		if err != nil {
			return "", fmt.Errorf("finding the GitHub App's installation on %s: %w", i.repo, err)
		}
		i.tokens = ghinstallation.NewFromAppsTransport(i.signer, found.GetID())
	}
	return i.tokens.Token(ctx)
}
