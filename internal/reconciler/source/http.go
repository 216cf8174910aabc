package source

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/gitproto"
)

type httpRemote struct {
	endpoint transport.Endpoint
	token    func(context.Context) (string, error)
}

// connect relies on go-git to drop the credentials at a redirect to another origin.
func (r httpRemote) connect(ctx context.Context, silence stallTimer) (session, error) {
	endpoint := r.endpoint
	endpoint.User, endpoint.Password = "", "" // go-git quotes the endpoint in errors
	credentials, err := r.credentials(ctx)
	if err != nil {
		return nil, err
	}
	wrapped := httpSession{transport: &watchedTransport{silence: silence}}
	var auth transport.AuthMethod
	if credentials != nil {
		wrapped.withheld = !isPrivate(endpoint)
		if !wrapped.withheld {
			auth, wrapped.secrets = credentials, display.LoginSecrets(credentials.Username, credentials.Password)
		}
	}
	client := githttp.NewClient(&http.Client{Transport: wrapped.transport})
	wrapped.UploadPackSession, err = client.NewUploadPackSession(&endpoint, auth)
	return wrapped, err
}

// watchedTransport shows a timer each answer.
type watchedTransport struct {
	silence stallTimer
	// notGit says that the last answer succeeded, and is not in Git's smart protocol.
	notGit bool
}

func (t *watchedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := http.DefaultTransport.RoundTrip(request)
	if err == nil {
		t.silence.restart()
		t.notGit = response.StatusCode < http.StatusMultipleChoices && !strings.HasPrefix(response.Header.Get("Content-Type"), "application/x-git-")
		response.Body = readCloser{t.silence.watch(response.Body), response.Body}
	}
	return response, err
}

func (r httpRemote) credentials(ctx context.Context) (*githttp.BasicAuth, error) {
	if r.endpoint.Password != "" || r.endpoint.User != "" && r.token == nil {
		return &githttp.BasicAuth{Username: r.endpoint.User, Password: r.endpoint.Password}, nil
	}
	if r.token == nil {
		return nil, nil
	}
	token, err := r.token(ctx)
	if err != nil {
		return nil, fmt.Errorf("getting a token: %w", err)
	}
	if token == "" {
		return httpRemote{endpoint: r.endpoint}.credentials(ctx)
	}
	return &githttp.BasicAuth{Username: "x-access-token", Password: token}, nil
}

// isPrivate reports whether nobody on the network can read what is sent to the endpoint.
func isPrivate(endpoint transport.Endpoint) bool {
	host := strings.Trim(endpoint.Host, "[]")
	return endpoint.Protocol == "https" || host == "localhost" || net.ParseIP(host).IsLoopback()
}

// httpSession adds the fix to an error, and knows which secrets the server could quote.
type httpSession struct {
	transport.UploadPackSession
	transport *watchedTransport
	secrets   []string
	withheld  bool
}

func (s httpSession) AdvertisedReferencesContext(ctx context.Context) (*packp.AdvRefs, error) {
	offer, err := s.UploadPackSession.AdvertisedReferencesContext(ctx)
	return offer, s.explain(err)
}

func (s httpSession) UploadPack(ctx context.Context, request *packp.UploadPackRequest) (*packp.UploadPackResponse, error) {
	response, err := s.UploadPackSession.UploadPack(ctx, request)
	return response, s.explain(err)
}

func (s httpSession) mask(err error) error { return display.MaskError(err, s.secrets...) }

func (s httpSession) explain(err error) error {
	switch {
	case err != nil && s.transport.notGit:
		return gitproto.ErrNotGit
	case s.withheld && errors.Is(err, transport.ErrAuthenticationRequired):
		return fmt.Errorf("%w (credentials are not sent over plain HTTP; use https)", err)
	case s.secrets == nil && errors.Is(err, transport.ErrAuthenticationRequired):
		return fmt.Errorf("%w (set AXSYNC_GIT_TOKEN, or GITHUB_TOKEN for GitHub)", err)
	}
	return err
}
