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
		return errorAt(h.at, fmt.Sprintf("%s has more than %d request rules", host, maxPermits), `join some with "*"`), true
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
	hosts := map[string]hostRequests{}
	for _, item := range v.list() {
		f := item.fields("host", "allow", "git", "tools", "paths")
		host, isValid := f.get("host").required().namedHost()
		reader := permitReader{lines: map[string]Position{}}
		reader.readAllow(f.get("allow"))
		reader.readGit(f.get("git"), host)
		reader.readTools(f.get("tools"), f.get("paths"))
		if reader.count == 0 {
			item.fail("allows no request", "give it allow, git or tools, or take the host out of the Gateway")
		}
		if isValid {
			hosts[host] = hosts[host].join(hostRequests{egress.NewRequests(reader.permits), f.get("host").position(), reader.lines})
		}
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

type permitReader struct {
	permits []egress.Permit
	lines   map[string]Position
	// count includes the items that could not be read.
	count int
}

func (r *permitReader) add(v value, example string, read func(text string) (egress.Permit, error)) {
	r.count++
	if !v.required().isSet() || r.count > maxPermits+1 {
		return
	}
	permit, err := read(v.word())
	if strings.HasPrefix(v.word(), "!") {
		err = errors.New("rules can only allow, so list all that may be done")
	}
	if err == nil {
		// Stored policies hold the text, so it must be read back.
		_, err = egress.ParsePermit(permit.String())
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
			r.add(item, `search, or "get_*"`, func(name string) (egress.Permit, error) { return egress.ToolPermit(name, path) })
		}
	}
}

// restrict gives each host its request rules, on every port by which the policy reaches it.
// It names a host that keeps a way round them.
func restrict(policy egress.Policy, requests map[string]hostRequests) (restricted egress.Policy, leaky string) {
	for _, host := range slices.Sorted(maps.Keys(requests)) {
		var isWhole bool
		policy, isWhole = policy.Restrict(host, func(rule *egress.Rule) { rule.Requests = requests[host].Requests })
		if !isWhole {
			leaky = host
		}
	}
	return policy, leaky
}

func bothWays(host string) string {
	return "reaches " + host + " both in cleartext and with TLS on one port, and only one of those can be limited"
}
