package egress

import (
	"errors"
	"fmt"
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
	p := Permit{kind: kind, subject: subject, place: place}
	words := slices.DeleteFunc([]string{string(kind), p.Subject(), p.Place()}, func(word string) bool { return word == "" })
	p.text = strings.Join(words, " ")
	return p
}

// Subject is the method, the repository or the tool, as a rule writes it.
func (p Permit) Subject() string { return p.subject.format(encodeSegment) }

// Place is the path or the branch, as a rule writes it. It is empty for a fetch, and for a tool at the usual paths.
func (p Permit) Place() string {
	if p.place.isEmpty() {
		return ""
	}
	if p.kind != Push {
		// People write /:id for a wildcard, so a colon that is meant is escaped there.
		return strings.ReplaceAll("/"+p.place.format(encodeSegment), "/:", "/%3A")
	}
	ref := p.place.format(encodeName)
	if branch, isBranch := strings.CutPrefix(ref, branches); isBranch && FullRef(branch) == ref {
		return branch
	}
	return ref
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

// CheckStorable says why the text, which is all that a stored policy holds, would not be read back as p.
func (p Permit) CheckStorable() error {
	read, err := ParsePermit(p.text)
	if err == nil && !read.Equal(p) {
		return fmt.Errorf("it cannot be told from %s", read)
	}
	return err
}

// MarshalText gives String.
func (p Permit) MarshalText() ([]byte, error) { return []byte(p.text), nil }

// UnmarshalText reads String.
func (p *Permit) UnmarshalText(text []byte) (err error) {
	if *p, err = ParsePermit(string(text)); err != nil {
		return fmt.Errorf("the request rule %q: %w", text, err)
	}
	return nil
}
