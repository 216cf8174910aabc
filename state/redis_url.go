package state

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/axsync/axsync/internal/reconciler/rotating"
)

// errRedisURL quotes nothing, since any part of a malformed URL may be the password.
var errRedisURL = errors.New("the Redis URL is not valid: write redis://[USER:PASSWORD@]HOST:PORT[/DB], " +
	"or use rediss://, unix://, redis+cluster:// or redis+sentinel://; percent-encode @ / ? # & and % in a password")

// The client's log repeats the errors that it returns, on standard error.
var silenceRedis = sync.OnceFunc(logging.Disable)

// Redis says how to reach a Redis.
type Redis struct {
	// URL is one of
	//
	//	redis://[USER:PASSWORD@]HOST:PORT[/DB]
	//	unix://[USER:PASSWORD@]/PATH[?db=DB]
	//	redis+cluster://[USER:PASSWORD@]HOST:PORT[?addr=HOST:PORT&addr=...]
	//	redis+sentinel://[USER:PASSWORD@]HOST:PORT[/DB]?master_name=NAME[&addr=HOST:PORT][&username=...][&password=...]
	//
	// with rediss in place of redis for TLS, and go-redis's options in the query. With Sentinel, the
	// user and password before the host are the sentinels' and those in the query are the master's.
	URL string
	// Password outranks the URL's, and never goes to a sentinel. Like TLS, it is read for each connection.
	Password rotating.Value
	TLS      rotating.TLS
	// Dial replaces the network, if it is set.
	Dial rotating.Dialer
}

// newRedisClient also returns the server's address, which is safe to show.
func newRedisClient(r Redis) (client redis.UniversalClient, address string, err error) {
	silenceRedis()
	parsed, err := url.Parse(r.URL)
	if err != nil || hasStrayPassword(parsed) {
		return nil, "", errRedisURL
	}
	address = cmp.Or(parsed.Host, parsed.Path)
	scheme := parsed.Scheme
	parsed.Scheme, _, _ = strings.Cut(scheme, "+")
	if parsed.Scheme != "rediss" && (r.TLS.CA != nil || r.TLS.Certificate != nil) {
		return nil, "", errors.New("a CA or a certificate is given for Redis, but its URL asks for no TLS: start it with rediss")
	}
	if parsed.Query().Has("skip_verify") {
		return nil, "", errors.New("the certificate of Redis is always verified: remove skip_verify, and give --redis-ca-file")
	}
	switch scheme {
	case "redis", "rediss", "unix":
		client, err = serverClient(r, parsed.String())
	case "redis+cluster", "rediss+cluster":
		client, err = clusterClient(r, parsed.String())
	case "redis+sentinel", "rediss+sentinel":
		client, err = sentinelClient(r, parsed.String())
	default:
		return nil, "", errRedisURL
	}
	switch {
	case err == nil:
		return client, address, nil
	case parsed.Query().Has("password"):
		return nil, "", errRedisURL
	default:
		return nil, "", fmt.Errorf("the Redis URL is not valid: %w", err)
	}
}

// hasStrayPassword notices a password whose unescaped / ? or # ended the host early.
func hasStrayPassword(parsed *url.URL) bool {
	rest := parsed.RawQuery
	if parsed.Scheme != "unix" || parsed.Host != "" {
		rest += parsed.Path
	}
	return parsed.Opaque != "" || parsed.Fragment != "" || strings.Contains(rest, "@")
}

// dialer adds TLS if the URL asked for it. Each node must have a certificate for the host by which it is reached.
func (r Redis) dialer(fromURL *tls.Config) rotating.Dialer {
	dial := r.Dial
	if dial == nil {
		dial = (&net.Dialer{Timeout: redisOpenTimeout}).DialContext
	}
	if fromURL == nil {
		return dial
	}
	return r.TLS.Over(dial, "")
}

func (r Redis) credentials(user string) func(context.Context) (string, string, error) {
	if r.Password == nil {
		return nil
	}
	return func(ctx context.Context) (string, string, error) {
		password, err := r.Password(ctx)
		return user, string(password), err
	}
}

// Commands are retried anyway, so retrying each dial too would only delay the error.
const dialAttempts = 1

func serverClient(r Redis, rawURL string) (redis.UniversalClient, error) {
	options, err := redis.ParseURL(rawURL)
	if err != nil {
		return nil, err
	}
	options.Dialer, options.CredentialsProviderContext = r.dialer(options.TLSConfig), r.credentials(options.Username)
	options.ContextTimeoutEnabled = true
	options.DialerRetries = cmp.Or(options.DialerRetries, dialAttempts)
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return redis.NewClient(options), nil
}

func clusterClient(r Redis, rawURL string) (redis.UniversalClient, error) {
	options, err := redis.ParseClusterURL(rawURL)
	if err != nil {
		return nil, err
	}
	options.Dialer, options.CredentialsProviderContext = r.dialer(options.TLSConfig), r.credentials(options.Username)
	options.ContextTimeoutEnabled = true
	options.DialerRetries = cmp.Or(options.DialerRetries, dialAttempts)
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return redis.NewClusterClient(options), nil
}

func sentinelClient(r Redis, rawURL string) (redis.UniversalClient, error) {
	options, err := redis.ParseFailoverURL(rawURL)
	if err != nil {
		return nil, err
	}
	if options.MasterName == "" {
		return nil, errors.New("a Sentinel URL needs ?master_name=NAME")
	}
	if options.RouteByLatency || options.RouteRandomly || options.ReplicaOnly {
		return nil, errors.New("axsync uses only the master: remove route_by_latency, route_randomly and replica_only")
	}
	options.Dialer, options.CredentialsProviderContext = r.dialer(options.TLSConfig), r.credentials(options.Username)
	options.ContextTimeoutEnabled = true
	options.DialerRetries = cmp.Or(options.DialerRetries, dialAttempts)
	return redis.NewFailoverClient(options), nil
}
