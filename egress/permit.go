package egress

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// maxPermitBytes bounds the text of one Permit.
const maxPermitBytes = 1024

// Permit is one request rule. Its text is one of:
//
//	METHOD PATH
//	fetch REPOSITORY
//	push REPOSITORY BRANCH
//	tool NAME [PATH]
type Permit struct {
	kind Kind
	// subject and place are as in a Request. A Tool with no place is for the usual paths of MCP.
	subject, place glob
	text           string
}

func newPermit(kind Kind, subject, place glob) Permit {
	words := []string{string(kind), subject.format(encodeSegment)}
	switch {
	case place.isEmpty():
	case kind == Push:
		ref := place.format(encodeName)
		if branch, isBranch := strings.CutPrefix(ref, branches); isBranch && FullRef(branch) == ref {
			ref = branch
		}
		words = append(words, ref)
	default:
		// People write /:id for a wildcard, so a colon that is meant is escaped there.
		words = append(words, strings.ReplaceAll("/"+place.format(encodeSegment), "/:", "/%3A"))
	}
	words = slices.DeleteFunc(words, func(word string) bool { return word == "" })
	return Permit{kind, subject, place, strings.Join(words, " ")}
}

var isMethod = regexp.MustCompile(`^(\*|[A-Z][A-Z_-]*)$`).MatchString

// ParsePermit reads what String writes.
func ParsePermit(text string) (Permit, error) {
	words := strings.Fields(text)
	switch {
	case len(text) > maxPermitBytes:
		return Permit{}, fmt.Errorf("it is longer than %d bytes", maxPermitBytes)
	case len(words) == 2 && isMethod(words[0]):
		return PlainPermit(words[0], words[1])
	case len(words) == 2 && words[0] == string(Fetch):
		return FetchPermit(words[1])
	case len(words) == 3 && words[0] == string(Push):
		return PushPermit(words[1], words[2])
	case len(words) == 2 && words[0] == string(Tool):
		return ToolPermit(words[1], "")
	case len(words) == 3 && words[0] == string(Tool):
		return ToolPermit(words[1], words[2])
	}
	return Permit{}, errors.New("it is not a method in capitals, a space and a path")
}

// PlainPermit allows a method, or "*" for any, on the paths of a pattern.
func PlainPermit(method, path string) (Permit, error) {
	if !isMethod(method) {
		return Permit{}, errors.New(`a method is one word in capitals, or "*"`)
	}
	subject, _ := parseGlob([]string{method}, decodeName)
	place, err := parsePathGlob(path)
	return newPermit(Plain, subject, place), err
}

// FetchPermit allows clones and fetches of the repositories of a pattern.
func FetchPermit(repo string) (Permit, error) {
	if strings.Contains(repo, ":") || repo == "" || strings.HasSuffix(repo, "/") {
		return Permit{}, errors.New("a repository is the path after the host, such as acme/app")
	}
	subject, err := parsePathGlob("/" + strings.TrimSuffix(strings.TrimPrefix(repo, "/"), ".git"))
	return newPermit(Fetch, subject, glob{}), err
}

// PushPermit allows making, moving and deleting the branches of a pattern, or refs by their full names.
func PushPermit(repo, branch string) (Permit, error) {
	fetch, err := FetchPermit(repo)
	if err != nil {
		return Permit{}, err
	}
	ref := FullRef(branch)
	if !isRef(ref) {
		return Permit{}, errors.New("it is not the name of a branch")
	}
	place, err := parseGlob(strings.Split(ref, "/"), decodeName)
	return newPermit(Push, fetch.subject, place), err
}

// ToolPermit allows calls of the MCP tools of a pattern. With no path, it is for the usual ones.
func ToolPermit(name, path string) (Permit, error) {
	if name == "" || name == "**" {
		return Permit{}, errors.New(`a tool is a name with at most one "*"`)
	}
	subject, err := parseGlob([]string{name}, decodeName)
	if err != nil || path == "" {
		return newPermit(Tool, subject, glob{}), err
	}
	place, err := parsePathGlob(path)
	return newPermit(Tool, subject, place), err
}

func decodeName(text string) (string, error) {
	name, err := url.PathUnescape(text)
	if err != nil || strings.ContainsFunc(name, unicode.IsControl) {
		return "", errors.New(`it has a control character, or a "%" that starts no escape`)
	}
	return name, nil
}

func (p Permit) String() string { return p.text }

// Kind is that of the requests that p allows.
func (p Permit) Kind() Kind { return p.kind }

// Equal reports whether both have one text.
func (p Permit) Equal(other Permit) bool { return p.text == other.text }

// MarshalText gives String.
func (p Permit) MarshalText() ([]byte, error) { return []byte(p.text), nil }

// UnmarshalText reads String.
func (p *Permit) UnmarshalText(text []byte) (err error) {
	if *p, err = ParsePermit(string(text)); err != nil {
		return fmt.Errorf("the request rule %q: %w", text, err)
	}
	return nil
}

func (p Permit) isForUsualPaths() bool { return p.kind == Tool && p.place.isEmpty() }

// isUsualPath reports whether a path is "/", or ends in "/mcp" or "/mcp/".
func isUsualPath(path []string) bool {
	if last := len(path) - 1; last >= 0 && path[last] == "" {
		path = path[:last]
	}
	return len(path) == 0 || path[len(path)-1] == "mcp"
}

var post = []string{http.MethodPost}

// Allows reports whether p matches a request. MCP travels in a POST, so a plain rule for that allows any tool.
func (p Permit) Allows(r Request) bool {
	switch {
	case p.kind == Plain && r.Kind == Tool:
		return p.subject.matches(post) && p.place.matches(r.place)
	case p.kind != r.Kind || r.subject != nil && !p.subject.matches(r.subject):
		return false
	case p.isForUsualPaths():
		return isUsualPath(r.place)
	}
	return r.place == nil || p.place.matches(r.place)
}

// covers reports whether p allows every request that other does.
func (p Permit) covers(other Permit) bool {
	place := other.place
	if other.isForUsualPaths() {
		place = glob{deep: true}
	}
	switch {
	case p.kind == Plain && other.kind == Tool:
		return p.subject.matches(post) && p.place.covers(place)
	case p.kind != other.kind || !p.subject.covers(other.subject):
		return false
	case p.isForUsualPaths():
		samples := make([]string, len(place.parts))
		for i, part := range place.parts {
			samples[i] = part.sample()
		}
		return other.isForUsualPaths() || !place.deep && isUsualPath(samples)
	}
	return p.place.covers(place)
}

// meet returns a permit within both, if it finds one.
func (p Permit) meet(other Permit) (Permit, bool) {
	switch {
	case p.covers(other):
		return other, true
	case other.covers(p):
		return p, true
	}
	subject, subjectsMeet := p.subject.meet(other.subject)
	place, placesMeet := p.place.meet(other.place)
	if !subjectsMeet || !placesMeet {
		return Permit{}, false
	}
	both := newPermit(p.kind, subject, place)
	return both, p.covers(both) && other.covers(both)
}

// Undermines reports whether p is a plain rule by which any tool can be called at a path of the tool's rule.
func (p Permit) Undermines(tool Permit) bool {
	if p.kind != Plain || tool.kind != Tool || !p.subject.matches(post) {
		return false
	}
	if !tool.isForUsualPaths() {
		_, meets := p.place.meet(tool.place)
		return meets
	}
	named := slices.DeleteFunc(slices.Clone(p.place.parts), func(part part) bool { return part.sample() == "" })
	return p.place.deep || len(named) == 0 || named[len(named)-1].matches("mcp")
}
