package github

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	gh "github.com/google/go-github/v66/github"
)

const (
	// unstatedWait is GitHub's least wait after a limit that names no time.
	unstatedWait = time.Minute
	// maxWait is the length of GitHub's longest window.
	maxWait = time.Hour
)

// rateLimit remembers when the next request may go.
type rateLimit struct {
	until time.Time
	// unstated is the last wait that we had to choose; it doubles while refusals go on.
	unstated time.Duration
}

// observe reads a reply, and reports whether it is a refusal by a rate limit.
func (l *rateLimit) observe(response *gh.Response, err error) bool {
	if response == nil || response.Response == nil {
		return false
	}
	wait, stated := statedWait(response, err)
	limited := response.StatusCode == http.StatusTooManyRequests ||
		response.StatusCode == http.StatusForbidden && (stated || mentionsRateLimit(err))
	switch {
	case err == nil && response.Request.Method != http.MethodGet: // Reads pass while writes are limited.
		l.unstated = 0
	case limited && !stated:
		l.unstated = min(max(2*l.unstated, unstatedWait), maxWait)
		wait = l.unstated
	}
	if limited || stated {
		l.until = time.Now().Add(min(max(wait, time.Second), maxWait))
	}
	return limited
}

func statedWait(response *gh.Response, err error) (time.Duration, bool) {
	if seconds, err := strconv.ParseInt(response.Header.Get("Retry-After"), 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	if reset := response.Rate.Reset.Time; response.Rate.Remaining == 0 && !reset.IsZero() {
		// The reset is by the server's clock, which may differ from ours.
		if now, err := http.ParseTime(response.Header.Get("Date")); err == nil {
			return reset.Sub(now), true
		}
		return time.Until(reset), true
	}
	// go-github refuses by itself, with no headers, until a time that it read from an earlier reply.
	if secondary, ok := errors.AsType[*gh.AbuseRateLimitError](err); ok && secondary.RetryAfter != nil {
		return *secondary.RetryAfter, true
	}
	return 0, false
}

// mentionsRateLimit tells a secondary limit with no headers from a missing permission.
func mentionsRateLimit(err error) bool {
	_, secondary := errors.AsType[*gh.AbuseRateLimitError](err)
	return secondary || err != nil && strings.Contains(strings.ToLower(err.Error()), "rate limit")
}
