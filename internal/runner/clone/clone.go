// Package clone makes a checkout without the git program, which an image may lack.
package clone

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/launch"
)

const (
	maxTries  = 5
	firstWait = 200 * time.Millisecond
	timeLimit = 30 * time.Minute
)

// source is a repository and the way to it.
type source struct {
	launch.Repo
	// address is the URL without credentials, so that no error can quote them.
	address     string
	login       *url.Userinfo
	auth        transport.AuthMethod
	trustBundle []byte
	// objectsOnly leaves the work tree empty.
	objectsOnly bool
	// commit is what Ref turned out to be.
	commit plumbing.Hash
}

// Into replaces dir with a checkout of repo. trustBundle adds to the system's authorities.
func Into(ctx context.Context, dir string, repo launch.Repo, trustBundle []byte) error {
	return (&source{Repo: repo, trustBundle: trustBundle}).into(ctx, dir)
}

// Objects is Into without the files. It returns the commit that repo.Ref names.
func Objects(ctx context.Context, dir string, repo launch.Repo) (plumbing.Hash, error) {
	from := &source{Repo: repo, objectsOnly: true}
	err := from.into(ctx, dir)
	return from.commit, err
}

// takeLogin moves the URL's credentials, if it has any, to auth. It returns the URL without them.
func (s *source) takeLogin() (*url.URL, error) {
	address, err := url.Parse(s.URL)
	if err != nil || !slices.Contains([]string{"https", "http", "git"}, address.Scheme) {
		return nil, errors.New("the repository needs an https://, http:// or git:// URL")
	}
	s.login, address.User = address.User, nil
	s.address = address.String()
	if s.login != nil {
		password, _ := s.login.Password()
		s.auth = &githttp.BasicAuth{Username: s.login.Username(), Password: password}
	}
	return address, nil
}

// mask is for go-git's errors. They quote the server's reply, which may repeat what it was sent.
func (s *source) mask(err error) error {
	password, _ := s.login.Password()
	return display.MaskError(err, display.LoginSecrets(s.login.Username(), password)...)
}

func (s *source) into(ctx context.Context, dir string) error {
	address, err := s.takeLogin()
	if err != nil {
		return err
	}
	err = s.cloneWithRetries(ctx, dir)
	if err == nil {
		return nil
	}
	if s.login == nil && s.auth != nil && isRefusal(err) {
		return fmt.Errorf("cloning %s: %w; if the task has a token for that host, the server has refused it; if not, "+
			"a private repository needs a token: store it with `axsync local secret set git token`, "+
			"and give the task `git: {tokens: {%s: {name: git, key: token}}}` in axsync.yaml", s.address, err, address.Host)
	}
	return fmt.Errorf("cloning %s: %w", s.address, s.mask(err))
}

func (s *source) cloneWithRetries(ctx context.Context, dir string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeLimit, fmt.Errorf("not finished after %s", timeLimit))
	defer cancel()
	waits := backoff.NewExponentialBackOff()
	waits.InitialInterval, waits.Multiplier = firstWait, 2
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := os.RemoveAll(dir)
		if err == nil {
			err = s.clone(ctx, dir)
		}
		if err != nil && !transient(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(waits), backoff.WithMaxTries(maxTries))
	return err
}

// isRefusal includes "not found", which is how some hosts answer a token that may not see a repository.
func isRefusal(err error) bool {
	return errors.Is(err, transport.ErrAuthenticationRequired) || errors.Is(err, transport.ErrRepositoryNotFound)
}

func transient(err error) bool {
	if unexpected, ok := errors.AsType[*plumbing.UnexpectedError](err); ok {
		err = unexpected.Err
	}
	if reply, ok := errors.AsType[*githttp.Err](err); ok {
		return reply.StatusCode() >= http.StatusInternalServerError || reply.StatusCode() == http.StatusTooManyRequests
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return false
	}
	_, network := errors.AsType[*net.OpError](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || os.IsTimeout(err)
}
