// Package github reports to GitHub, and to servers with its API, within their limits.
package github

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	gh "github.com/google/go-github/v66/github"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/axsync/axsync/internal/parallel"
)

const (
	// DefaultAPI is the root of the API of github.com.
	DefaultAPI     = "https://api.github.com"
	requestTimeout = 30 * time.Second
	maxRedirects   = 5
	cachedPages    = 256
	// maxCachedPage keeps out of memory the 6 MiB of comments that anyone can fill a page with.
	maxCachedPage = 128 << 10
	// writePause leaves room for a status beside each comment, within 80 writes a minute.
	writePause = 1500 * time.Millisecond
)

// Config names a repository and the way to it.
type Config struct {
	// Repo is OWNER/NAME.
	Repo string
	// API is the root of the REST API, used as given. The default is https://api.github.com.
	API   string
	Token string
	// App, if it has an ID, is used in place of Token.
	App App
}

// Client sends one request at a time for one repository, and waits out rate limits.
type Client struct {
	api         *gh.Client
	owner, name string
	credentials *credentials
	// pages holds what each read last gave, with its ETag.
	pages *lru.Cache[string, any]
	// writes paces comments and issues.
	writes *rate.Limiter
	login  atomic.Pointer[string]

	// turn is held for each request, and guards limit.
	turn  chan struct{}
	limit rateLimit
	sleep func(context.Context, time.Duration) error
}

var repoPattern = regexp.MustCompile(`^([\w.-]+)/([\w.-]+)$`)

// NewClient checks the configuration. It sends nothing.
func NewClient(config Config) (*Client, error) {
	// The errors quote nothing, since a URL given by mistake may hold a password.
	repo := repoPattern.FindStringSubmatch(config.Repo)
	if repo == nil {
		return nil, errors.New("the GitHub repository must be written OWNER/NAME")
	}
	root, err := url.Parse(strings.TrimRight(cmp.Or(config.API, DefaultAPI), "/") + "/")
	if err != nil || !isPlainRoot(root) {
		return nil, errors.New("the GitHub API must be a URL such as https://HOST/api/v3, with no password or query")
	}
	credentials, err := newCredentials(config, root)
	if err != nil {
		return nil, err
	}
	pages, _ := lru.New[string, any](cachedPages) // fails only for a size below one
	return &Client{
		api: newAPI(root, credentials), owner: repo[1], name: repo[2], credentials: credentials, pages: pages,
		writes: rate.NewLimiter(rate.Every(writePause), bulkSize), turn: make(chan struct{}, 1), sleep: parallel.Pause,
	}, nil
}

func newAPI(root *url.URL, transport http.RoundTripper) *gh.Client {
	api := gh.NewClient(newHTTPClient(transport))
	api.BaseURL, api.UserAgent = root, "axsync"
	return api
}

func newHTTPClient(transport http.RoundTripper) *http.Client {
	return &http.Client{Transport: transport, Timeout: requestTimeout, CheckRedirect: checkRedirect}
}

// Token returns a token that is valid now, for Git over HTTPS.
func (c *Client) Token(ctx context.Context) (string, error) { return c.credentials.token(ctx) }

func isPlainRoot(root *url.URL) bool {
	return (root.Scheme == "https" || root.Scheme == "http") && root.Host != "" &&
		root.User == nil && root.RawQuery == "" && root.Fragment == ""
}

var errRedirect = errors.New("the server redirected the request")

// checkRedirect keeps the token, which goes with every request, on its own server. It also
// refuses to turn a write into a read, which would look like success.
func checkRedirect(next *http.Request, via []*http.Request) error {
	first := via[0]
	if next.URL.Scheme != first.URL.Scheme || next.URL.Host != first.URL.Host ||
		next.Method != first.Method || len(via) > maxRedirects {
		return errRedirect
	}
	return nil
}

// do makes one request, once no rate limit forbids it. It never repeats one: only the caller
// knows whether that is safe, and still wanted. Its error is the context's or a *requestError.
func (c *Client) do(ctx context.Context, request func() (*gh.Response, error)) error {
	return c.whenAllowed(ctx, func() error {
		response, err := request()
		limited := c.limit.observe(response, err)
		if err == nil {
			return nil
		}
		return c.classify(response, err, limited)
	})
}

// waitUntilAllowed lets a caller choose what to send after a rate limit, not before it.
func (c *Client) waitUntilAllowed(ctx context.Context) error {
	return c.whenAllowed(ctx, func() error { return nil })
}

func (c *Client) whenAllowed(ctx context.Context, step func() error) error {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if wait := time.Until(c.limit.until); wait > 0 {
		if err := c.sleep(ctx, wait); err != nil {
			return err
		}
		c.limit.until = time.Time{}
	}
	if confirm, found := ctx.Value(confirmKey{}).(func()); found {
		confirm()
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return step()
}

type confirmKey struct{}

// While returns a context that ends when check fails. It is asked just before each request,
// since a request may have waited for an hour.
func While(parent context.Context, check func() error) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	return context.WithValue(ctx, confirmKey{}, func() {
		if check() != nil {
			cancel()
		}
	}), cancel
}
