package github

import (
	"errors"
	"net/http"

	gh "github.com/google/go-github/v66/github"
)

// requestError is a failed request, with a message that is safe to log.
type requestError struct {
	message string
	// code is the HTTP status, or 0 without a reply.
	code int
	// limited means that the client will wait before its next request.
	limited bool
	// fix is set when trying again cannot help.
	fix string
}

func (e *requestError) Error() string { return e.message }

// Fix says what to change when repeating the request that gave err cannot help. Otherwise it is empty.
func Fix(err error) string {
	if failure, failed := errors.AsType[*requestError](err); failed {
		return failure.fix
	}
	return ""
}

// IsForbidden reports whether the token lacks a permission.
func IsForbidden(err error) bool { return hasCode(err, http.StatusForbidden) }

func hasCode(err error, code int) bool {
	failure, failed := errors.AsType[*requestError](err)
	return failed && failure.code == code && !failure.limited
}

const maxMessage = 500

func (c *Client) classify(response *gh.Response, err error, limited bool) *requestError {
	failure := &requestError{
		message: plainLine(c.credentials.redact(err.Error()), maxMessage),
		limited: limited,
	}
	if response != nil && response.Response != nil {
		failure.code = response.StatusCode
	}
	switch {
	case errors.Is(err, errRedirect):
		failure.fix = "give the repository's current name and the API's final URL"
	case !limited:
		failure.fix = fixFor(failure.code)
	}
	return failure
}

func fixFor(code int) string {
	switch {
	case code == http.StatusUnauthorized:
		return "the token is wrong or has expired: replace it"
	case code == http.StatusForbidden:
		return "give the token write access to the repository (statuses: write; for comments, pull-requests: write; for the drift issue, issues: write)"
	case code == http.StatusNotFound:
		return "check the repository's name and the API's URL, and that the token can see the repository"
	case code == http.StatusUnprocessableEntity:
		return "check that the commit was pushed to this repository, and has under 1,000 statuses in this context"
	case code >= 300 && code < 500 && code != http.StatusRequestTimeout:
		return "check that the URL is the root of a GitHub API"
	default:
		return ""
	}
}
