package manifest

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/axsync/axsync/egress"
)

// maxPermits bounds one host's request rules, since two sets are compared rule by rule.
const maxPermits = 1000

var tooManyPermits = fmt.Sprintf("has more than %d request rules", maxPermits)

const fewerPermits = `join some with "*"; a repeat counts, and so does each tool at each path`

// hostRequests are the request rules of one host, with the lines that give them.
type hostRequests struct {
	*egress.Requests
	// at is the host's line, and lines has each permit's by its text.
	at    Position
	lines map[string]Position
}

// join allows what either does.
func (h hostRequests) join(other hostRequests) hostRequests {
	if h.Requests == nil {
		return other
	}
	lines := maps.Clone(other.lines)
	maps.Copy(lines, h.lines)
	return hostRequests{egress.NewRequests(slices.Concat(h.Permits, other.Permits)), h.at, lines}
}

// check says why the rules cannot hold together, if they cannot.
func (h hostRequests) check(host string) (problem Diagnostic, isFound bool) {
	if len(h.Permits) > maxPermits {
		return errorAt(h.at, host+" "+tooManyPermits, fewerPermits), true
	}
	for _, tool := range h.Permits {
		if tool.Kind() != egress.Tool {
			continue
		}
		if i := slices.IndexFunc(h.Permits, func(p egress.Permit) bool { return p.Undermines(tool) }); i >= 0 {
			return errorAt(h.lines[h.Permits[i].String()], quote(h.Permits[i].String())+" lets a task call every MCP tool of "+host+", whatever tools lists",
				"narrow it, or name the MCP server's own path in paths"), true
		}
	}
	return Diagnostic{}, false
}

// requestRules reads the requests of one entry, by host. A host that is listed twice allows what either item does.
func (v value) requestRules() map[string]hostRequests {
	readers := map[string]*permitReader{}
	for _, item := range v.list() {
		f := item.fields("host", "allow", "git", "tools", "paths")
		host, isValid := f.get("host").required().namedHost()
		reader := readers[host]
		if reader == nil {
			reader = &permitReader{at: f.get("host").position(), lines: map[string]Position{}}
		}
		if isValid {
			readers[host] = reader
		}
		before := reader.count
		reader.readAllow(f.get("allow"))
		reader.readGit(f.get("git"), host)
		reader.readTools(f.get("tools"), f.get("paths"))
		if reader.isFull() && before <= maxPermits {
			item.fail("is for a host that "+tooManyPermits, fewerPermits)
		} else if reader.count == before && !reader.isFull() {
			item.fail("allows no request", "give it allow, git or tools, or take the host out of the Gateway")
		}
	}
	hosts := map[string]hostRequests{}
	for host, reader := range readers {
		hosts[host] = hostRequests{egress.NewRequests(reader.permits), reader.at, reader.lines}
	}
	return hosts
}

func (v value) namedHost() (host string, isValid bool) {
	host = strings.ToLower(v.word())
	if !v.isSet() {
		return "", false
	}
	if err := checkHost(host); err != nil || egress.IsWildcard(host) {
		v.fail("must be one host's name", "write it with no wildcard, scheme or port; its rules hold on every port")
		return "", false
	}
	return host, true
}

// permitReader collects the rules of one host.
type permitReader struct {
	permits []egress.Permit
	at      Position
	lines   map[string]Position
	// count includes repeats, and the rules that could not be read.
	count int
}

// isFull reports whether the host has too many rules, which is an error. No more are read then.
func (r *permitReader) isFull() bool { return r.count > maxPermits }

func (r *permitReader) add(v value, example string, read func(text string) (egress.Permit, error)) {
	r.count++
	if r.isFull() || !v.required().isSet() {
		return
	}
	permit, err := read(v.word())
	if strings.HasPrefix(v.word(), "!") {
		err = errors.New("rules can only allow, so list all that may be done")
	}
	if err == nil {
		err = permit.CheckStorable()
	}
	if err != nil {
		v.fail("is no request rule: "+err.Error(), "write it as "+example)
		return
	}
	r.permits, r.lines[permit.String()] = append(r.permits, permit), v.position()
}

var (
	namedSegment = regexp.MustCompile(`/:|[{}]`)
	usualMethods = []string{"*", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", egress.WebSocket}
)

func (r *permitReader) readAllow(list value) {
	for _, item := range list.list() {
		r.add(item, `"GET /repos/acme/app/**"`, func(text string) (egress.Permit, error) {
			method, path, _ := strings.Cut(strings.TrimSpace(text), " ")
			if namedSegment.MatchString(path) {
				return egress.Permit{}, errors.New(`"*" stands for a segment, where other tools have {name} or :name`)
			}
			if !slices.Contains(usualMethods, method) && method == strings.ToUpper(method) {
				item.warn("has the unusual method "+quote(method), DidYouMean(method, usualMethods))
			}
			return egress.PlainPermit(method, strings.TrimSpace(path))
		})
	}
}

func (r *permitReader) readGit(list value, host string) {
	for _, item := range list.list() {
		f := item.fields("repo", "push")
		known := len(r.permits)
		r.add(f.get("repo"), "acme/app", func(repo string) (egress.Permit, error) {
			if host != "" && strings.HasPrefix(repo, host+"/") {
				return egress.Permit{}, errors.New("a repository is the path after the host")
			}
			return egress.FetchPermit(repo)
		})
		branches := f.get("push").list()
		if len(r.permits) == known {
			continue
		}
		for _, branch := range branches {
			r.add(branch, `"agent/*", or "refs/tags/v*"`, func(text string) (egress.Permit, error) {
				return egress.PushPermit(f.get("repo").word(), text)
			})
		}
	}
}

func (r *permitReader) readTools(tools, pathList value) {
	var paths []string
	for _, item := range pathList.list() {
		if _, err := egress.PlainPermit("*", item.required().word()); err != nil {
			item.fail("is no path: "+err.Error(), "write it as /v1/rpc")
			continue
		}
		paths = append(paths, item.word())
	}
	if paths == nil {
		paths = []string{""}
	} else if !tools.isSet() {
		pathList.fail("says where tools are called, and there are no tools", "list paths of plain requests in allow")
	}
	for _, item := range tools.list() {
		for _, path := range paths {
			if r.isFull() {
				return
			}
			r.add(item, `search, or "get_*"`, func(name string) (egress.Permit, error) { return egress.ToolPermit(name, path) })
		}
	}
}

// restrict gives each host its request rules, on every port by which the policy reaches it.
// It names a host that keeps a way round them.
func restrict(policy egress.Policy, requests map[string]hostRequests) (restricted egress.Policy, leaky string) {
	return policy.Restrict(slices.Sorted(maps.Keys(requests)), func(rule *egress.Rule) { rule.Requests = requests[rule.Host].Requests })
}

func bothWays(host string) string {
	return "reaches " + host + " both in cleartext and with TLS on one port, and only one of those can be limited"
}
