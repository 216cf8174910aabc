package meter

import (
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/axsync/axsync/internal/runtime/judge"
)

// The last parts of the paths of the providers' APIs.
var (
	callEndings = []string{
		"/messages", "/responses", "/responses/compact", "/completions", "/embeddings",
		":generateContent", ":streamGenerateContent", ":embedContent", ":batchEmbedContents", ":rawPredict", ":streamRawPredict",
	}
	freeEndings = []string{"/messages/count_tokens", "/responses/input_tokens", ":countTokens", "/cancel", ":cancel"}
)

var (
	plainPath = regexp.MustCompile(`^/[A-Za-z0-9/_.:@~-]*$`)
	// plainParameters cannot change what a call does, or leave usage out of its reply.
	plainParameters = []string{"alt", "$alt", "key", "beta", "api-version"}
)

func endsInAny(text string, endings []string) bool {
	return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(text, ending) })
}

func isSocket(r *http.Request) bool { return r.Header.Get("Upgrade") != "" }

// LooksLikeCall reports whether a request has the method and the path of a model call.
func LooksLikeCall(r *http.Request) bool {
	if r.Method == http.MethodPost {
		return endsInAny(r.URL.Path, callEndings)
	}
	return strings.HasSuffix(r.URL.Path, "/responses") && isSocket(r)
}

// isCountable reports whether a request is surely a model call, or surely free.
func isCountable(r *http.Request) bool {
	reads := r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == http.MethodOptions || r.Method == http.MethodDelete
	switch {
	case !isPlain(r, reads):
		return false
	case LooksLikeCall(r):
		return r.Method == http.MethodPost || r.Method == http.MethodGet
	case isSocket(r):
		return false
	case reads:
		return r.ContentLength == 0 && (modelInPath(r) == "" || !endsInAny(r.URL.Path, callEndings))
	}
	return r.Method == http.MethodPost && endsInAny(r.URL.Path, freeEndings)
}

// isPlain reports whether a server can take the request in only one way.
func isPlain(r *http.Request, reads bool) bool {
	if !plainPath.MatchString(r.URL.Path) || path.Clean(r.URL.Path) != r.URL.Path || len(r.Header.Values("Content-Encoding")) > 1 {
		return false
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	for name := range query {
		overrides := strings.HasPrefix(name, "$") || strings.HasPrefix(name, "_")
		if !slices.Contains(plainParameters, name) && (!reads || overrides) {
			return false
		}
	}
	// A field mask could leave usage out of the reply.
	return err == nil && !judge.HasOverrideHeader(r) && r.Header["X-Goog-Fieldmask"] == nil
}

// modelInPath is for Google's APIs, which have it there.
func modelInPath(r *http.Request) string {
	model, _, hasVerb := strings.Cut(path.Base(r.URL.Path), ":")
	if !hasVerb {
		return ""
	}
	return model
}
