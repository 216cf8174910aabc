package egress

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// Kind is what a request does. The values start the text of a Permit.
type Kind string

// The kinds. The text of a plain request starts with its method.
const (
	Plain Kind = ""
	Fetch Kind = "fetch"
	Push  Kind = "push"
	Tool  Kind = "tool"
)

// WebSocket is the method of a request that opens one, so that a rule for GET does not allow it.
const WebSocket = "WEBSOCKET"

const (
	uploadPack  = "git-upload-pack"
	receivePack = "git-receive-pack"
	branches    = "refs/heads/"
)

// Request is what rules judge of one thing that a task asks of a host.
type Request struct {
	Kind Kind
	// subject is the method, the repository or the tool. It is nil for an MCP message that calls no tool.
	subject []string
	// place is the path or the ref. It is nil for a fetch, and for the start of a push.
	place []string
}

var errNotGit = errors.New("it names one of Git's services, but not as Git does")

// NewRequest reads a request's line. One of Git's is a Fetch or a Push, whatever the rules are.
func NewRequest(method, escapedPath, query string) (Request, error) {
	path, err := splitPath(escapedPath)
	if err != nil {
		return Request{}, err
	}
	last := len(path) - 1
	isRead := method == http.MethodGet || method == http.MethodHead
	switch {
	case isRead && last >= 1 && path[last-1] == "info" && path[last] == "refs" && query != "":
		return gitRequest(path[:last-1], strings.TrimPrefix(query, "service="))
	case method == http.MethodPost && query == "" && namesGitService(path[last]):
		return gitRequest(path[:last], path[last])
	case !isRead && slices.ContainsFunc(path, namesGitService):
		return Request{}, errNotGit
	}
	return Request{Plain, []string{method}, path}, nil
}

func namesGitService(segment string) bool {
	segment = strings.ToLower(segment)
	return strings.Contains(segment, uploadPack) || strings.Contains(segment, receivePack)
}

func gitRequest(repo []string, service string) (Request, error) {
	if len(repo) == 0 || service != uploadPack && service != receivePack {
		return Request{}, errNotGit
	}
	repo[len(repo)-1] = strings.TrimSuffix(repo[len(repo)-1], ".git")
	if service == uploadPack {
		return Request{Kind: Fetch, subject: repo}, nil
	}
	return Request{Kind: Push, subject: repo}, nil
}

// GitRequest is the Fetch of the repository at a path, or the start of a Push to it.
func GitRequest(kind Kind, escapedPath string) (Request, error) {
	service := map[Kind]string{Fetch: uploadPack, Push: receivePack}[kind]
	return NewRequest(http.MethodPost, strings.TrimSuffix(escapedPath, "/")+"/"+service, "")
}

// To makes the start of a Push the update of one ref, given by its full name.
func (r Request) To(ref string) (Request, error) {
	r.place = strings.Split(ref, "/")
	if !isRef(ref) || strings.Contains(ref, "*") {
		return r, errors.New("it is not the name of a ref")
	}
	return r, nil
}

// FullRef takes a name that does not start with "refs/" for a branch's.
func FullRef(name string) string {
	if strings.HasPrefix(name, "refs/") {
		return name
	}
	return branches + name
}

func isRef(ref string) bool {
	isBanned := func(r rune) bool { return r <= ' ' || r == 0x7f || strings.ContainsRune(`~^:?[\`, r) }
	return strings.HasPrefix(ref, "refs/") && !strings.ContainsFunc(ref, isBanned) && !strings.Contains(ref, "..") &&
		!strings.Contains(ref, "/.") && !strings.Contains(ref+"/", "//")
}

// AsMCP takes a plain request for an MCP message at its path that calls no tool.
func (r Request) AsMCP() Request { return Request{Kind: Tool, place: r.place} }

// Calling takes a plain request for the call of a tool at its path.
func (r Request) Calling(tool string) Request { return Request{Tool, []string{tool}, r.place} }

// String is the text of the Permit that allows the request alone. The start of a push is "push REPOSITORY",
// and an MCP message that calls no tool is "mcp PATH". All is escaped, so it is safe to show.
func (r Request) String() string {
	if r.Kind == Tool && r.subject == nil {
		return "mcp /" + literalGlob(r.place).format(encodeSegment)
	}
	return newPermit(r.Kind, literalGlob(r.subject), literalGlob(r.place)).text
}

// Permit is the narrowest that allows the request, with a wildcard for what is masked. It may fail
// CheckStorable: the start of a push lacks a branch, and a method may be one that no rule can name.
func (r Request) Permit() Permit {
	return newPermit(r.Kind, globAround(r.subject), globAround(r.place))
}

func encodeName(name string) string { return strings.ReplaceAll(url.PathEscape(name), "%40", "@") }
