package traffic

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	_ "github.com/axsync/axsync/internal/testbed/seeded"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate"
)

// tighten returns the proposal, and the fleet with it in place of its Gateway.
func tighten(t failer, log Log, gateway, rest string, ignoreSilent bool) (Proposal, *manifest.Fleet) {
	t.Helper()
	proposals, err := log.Tighten(load(t, gateway+rest), ignoreSilent)
	if err != nil || len(proposals) != 1 {
		t.Fatalf("got %v (%v)", proposals, err)
	}
	return proposals[0], load(t, proposals[0].Manifests+rest)
}

// reachOf lists a task's targets, and then its rights.
func reachOf(fleet *manifest.Fleet) []string {
	policy := fleet.Tasks.Get(task("a")).Egress
	return append(policy.Targets(), policy.Rights()...)
}

func TestTighten(t *testing.T) {
	const api, at = "{host: api.test}", "api.test:443"
	one := object("Task", "a", "gateway: {name: g}")
	cut := reached("a", "api.test", 443, "GET /a")
	cut.UsesCut = true
	var many []string
	var manyHosts []substrate.HostTraffic
	for i := range 2 * maxNames {
		many, manyHosts = append(many, fmt.Sprintf("GET /docs/en/page%d", i)), append(manyHosts, reached("a", fmt.Sprintf("n%d.x.test", i), 443))
	}
	for name, c := range map[string]struct {
		gateway, rest string
		hosts         []substrate.HostTraffic
		want          []string
		note          string
	}{
		"unused hosts go, and a wildcard gives way to names": {gatewayOf(allow(api+", {host: '*.x.test'}"), "tcp: ['db.test:5432', 'ssh.test:22']"), one,
			[]substrate.HostTraffic{reached("a", "a.x.test", 443), reached("a", "db.test", 5432), reached("a", "revoked.test", 443), reached("gone", "api.test", 443)},
			[]string{"a.x.test:443", "db.test:5432", "db.test:5432 tcp"}, ""},
		"a wildcard of many names stays, with the rules below it": {gatewayOf(allow("{host: '*.x.test'}, "+api), "requests: [{host: a.x.test, allow: ['GET /']}]"), one,
			manyHosts, []string{"*.x.test:443", "a.x.test:443", "a.x.test:443 GET /"}, "*.x.test:443 stays"},
		"IDs become patterns, and a task's own stars stay text": {gatewayOf(allow(api), ""), one,
			[]substrate.HostTraffic{reached("a", "api.test", 443, "GET /issues/12", "GET /issues/13", "PUT /**", "GET /x WEBSOCKET /x", "GET /$%7BA%7D:%20%23")},
			[]string{at, at + " GET /$%7BA%7D:%20%23", at + " GET /issues/*", at + " PUT /%2A%2A", at + " WEBSOCKET /x"}, ""},
		"a masked secret becomes a pattern": {gatewayOf(allow(api), ""), one,
			[]substrate.HostTraffic{reached("a", "api.test", 443, "POST /hook/***")}, []string{at, at + " POST /hook/*"}, ""},
		"also in a repository, and where tools are called": {gatewayOf(allow(api), ""), one,
			[]substrate.HostTraffic{reached("a", "api.test", 443, "POST /o/***/git-upload-pack fetch o/***", "POST /s/***/mcp tool get /s/***/mcp", "GET /k/***%2F***/x")},
			[]string{at, at + " GET /k/**", at + " fetch o/*", at + " tool get /s/*/mcp"}, ""},
		"or keeps today's pattern": {gatewayOf(allow(api), "requests: [{host: api.test, allow: ['POST /bot1:*/send', 'GET /']}]"), one,
			[]substrate.HostTraffic{reached("a", "api.test", 443, "POST /bot1:***/send")}, []string{at, at + " POST /bot1:*/send"}, ""},
		"and a rule that may spell it out stays": {gatewayOf(allow(api), "requests: [{host: api.test, allow: ['POST /hook/aBcD']}]"), one,
			[]substrate.HostTraffic{reached("a", "api.test", 443, "POST /hook/***")}, []string{at, at + " POST /hook/aBcD"}, "the log does not show all"},
		"no pattern is wider than today's": {gatewayOf(allow(api), "requests: [{host: api.test, allow: ['GET /issues/12', 'DELETE /**']}]"), one,
			[]substrate.HostTraffic{reached("a", "api.test", 443, "GET /issues/12", "GET /revoked")}, []string{at, at + " GET /issues/12"}, ""},
		"many paths become their directory": {gatewayOf(allow(api), ""), one,
			[]substrate.HostTraffic{reached("a", "api.test", 443, many...)}, []string{at, at + " GET /docs/en/**"}, ""},
		"Git and MCP": {gatewayOf(allow(api), ""), one,
			[]substrate.HostTraffic{reached("a", "api.test", 443, "GET /o/r/info/refs push o/r", "POST /o/r/git-receive-pack push o/r agent/fix",
				"POST /o/r/git-receive-pack push o/r refs/tags/v1.2", "POST /rpc mcp /rpc", "POST /rpc tool search /rpc")},
			[]string{at, at + " fetch o/r", at + " push o/r agent/*", at + " push o/r refs/tags/v*", at + " tool search /rpc"}, ""},
		"what set-up needs stays": {gatewayOf(allow(api+", {host: git.test}"), ""),
			object("Workspace", "w", "git: [{repo: 'https://git.test/o/r'}, {repo: 'https://api.test/o/lib.git'}]") + object("Task", "a", "gateway: {name: g}, workspaces: [{name: w}]"),
			[]substrate.HostTraffic{reached("a", "api.test", 443, "GET /a")}, []string{at, "git.test:443", at + " GET /a", at + " fetch o/lib"}, ""},
		"cut uses give no rules": {gatewayOf(allow(api), ""), one, []substrate.HostTraffic{cut}, []string{at}, "the log does not show all"},
		"nor does a host that was also passed on unread": {gatewayOf(allow(api), ""), twoTasks,
			[]substrate.HostTraffic{reached("a", "api.test", 443, "GET /a"), reached("b", "api.test", 443)}, []string{at}, "the log does not show all"},
		"nor a method that is a star": {gatewayOf(allow(api), ""), one, []substrate.HostTraffic{reached("a", "api.test", 443, "* /a")}, []string{at}, "no others can say"},
		"a silent task keeps all": {gatewayOf(allow(api+", {host: b.test}"), ""), twoTasks,
			[]substrate.HostTraffic{reached("a", "api.test", 443, "GET /a")}, []string{at, "b.test:443"}, "Left as it is: 1 task (b) reached no host"},
	} {
		t.Run(name, func(t *testing.T) {
			proposal, fleet := tighten(t, logOf(c.hosts...), c.gateway, c.rest, false)
			if difference := cmp.Diff(c.want, reachOf(fleet)); difference != "" {
				t.Error(difference)
			}
			if notes := strings.Join(proposal.Notes, "\n"); !strings.Contains(notes, c.note) || c.note == "" && notes != "" {
				t.Errorf("the notes are %q", notes)
			}
		})
	}
}

func TestACutLogLeavesAGatewayWhole(t *testing.T) {
	gateway := strings.Replace(gatewayOf(`[{http: {hostnames: ["no"], ports: {all: {}}}}, {https: {hostnames: [api.test], effects: {replaceHeaders: [
		{header: a, prefix: "Bearer ", credentialUri: "ate-secret://k8s.io/default/a/b/c"}, {header: b, actorJwt: {audiences: [x], expirationSeconds: 300}}]}}}], listeners: [{name: web, port: 80}]`,
		"add: [b.test], tcp: ['db.test:1'], requests: [{host: api.test, tools: [a, b], paths: [/x, /y], git: [{repo: o/*, push: [main]}]}, {host: api.test, tools: [c]}]"),
		"{name: g}", "{name: g, labels: {team: x}}", 1)
	log := NewLog(substrate.Traffic{CutTasks: []manifest.Key{task("a")}}, now.Add(-Recent), now)
	proposal, fleet := tighten(t, log, strings.ReplaceAll(gateway, "\t", " "), twoTasks, true)
	before, after := load(t, strings.ReplaceAll(gateway, "\t", " ")).Gateways.Get(proposal.Key), fleet.Gateways.Get(proposal.Key)
	if before.Digest != after.Digest || after.Labels["team"] != "x" || !strings.Contains(proposal.Notes[0], "more hosts than the log keeps") {
		t.Errorf("%q with\n%s", proposal.Notes, proposal.Manifests)
	}
}

func someOf(t *rapid.T, label string, items ...string) string {
	return strings.Join(rapid.SliceOfNDistinct(rapid.SampledFrom(items), 1, 3, rapid.ID).Draw(t, label), ", ")
}

func drawGateway(t *rapid.T) string {
	rules := allow(someOf(t, "hosts", "{host: a.x.test}", "{host: '*.x.test'}", "{host: '*', port: 80}", "{host: b.x.test, port: 80}", "{host: '*', port: 22}"))
	if rapid.Bool().Draw(t, "as rules") {
		rules = "[" + someOf(t, "rules", "{https: {hostnames: [a.x.test]}}", "{https: {hostnames: ['*.x.test'], ports: {all: {}}}}",
			"{tlsPassthrough: {hostnames: ['*'], ports: {all: {}}}}", "{http: {hostnames: ['*.x.test'], ports: {numbers: [80, 443]}}}", "{http: {hostnames: [b.x.test], ports: {all: {}}}}") + "]"
	}
	return gatewayOf(rules, rapid.SampledFrom([]string{"", "tcp: ['c.x.test:22'], ", "add: ['b.x.test:*'], "}).Draw(t, "more")+rapid.SampledFrom([]string{
		"", "", "requests: [{host: a.x.test, allow: ['* /**']}]", "requests: [{host: a.x.test, allow: ['GET /*/1*', 'GET /a/**'], tools: ['*']}]",
		"requests: [{host: a.x.test, git: [{repo: '*', push: ['agent/*', 'refs/**']}], allow: ['POST /mcp']}]",
	}).Draw(t, "requests"))
}

// drawRequest logs a request as the gateway does.
func drawRequest(t *rapid.T) (egress.Request, substrate.Use, error) {
	text := rapid.SampledFrom([]string{"a", "12", "mcp", "*", "**", "a b", "a/b", "#: [", "${A}", "é", "a.git", "no", "'\"", "", "..", "%", "-", "\u2028", "3f786850e387550f", "3f786850e387550f/b"})
	var path string
	for _, segment := range rapid.SliceOfN(text, 1, 3).Draw(t, "path") {
		path += "/" + url.PathEscape(segment)
	}
	use := substrate.Use{Method: rapid.SampledFrom([]string{"GET", "GET", "POST", "POST", "*", "get"}).Draw(t, "method"), Path: egress.MaskPath(path), Count: 1, Last: now}
	request, err := egress.NewRequest(use.Method, path, "")
	switch kind := rapid.IntRange(0, 8).Draw(t, "kind"); {
	case err != nil || use.Method != http.MethodPost || kind > 4:
		return request, use, err
	case kind == 0:
		request = request.AsMCP()
	case kind == 1:
		request = request.Calling(text.Draw(t, "tool"))
	case kind == 2:
		request, err = egress.GitRequest(egress.Fetch, path)
	default:
		request, err = egress.GitRequest(egress.Push, path)
		if to, refErr := request.To(egress.FullRef(rapid.SampledFrom([]string{"", "agent/", "refs/tags/"}).Draw(t, "ref") + text.Draw(t, "branch"))); refErr == nil {
			request = to
		}
	}
	use.Action = request.Masked().String()
	return request, use, err
}

func TestWhatIsPrintedLoadsAllowsWhatWasSeenAndGrantsNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		gateway := drawGateway(t)
		loaded := tryLoad(gateway + twoTasks)
		if len(loaded.Errors) > 0 {
			t.Skip("the rules clash")
		}
		today := loaded.Fleet.Tasks.Get(task("a")).Egress
		var hosts []substrate.HostTraffic
		asked := map[int][]egress.Request{}
		for range 12 {
			host := reached("a", rapid.SampledFrom([]string{"a.x.test", "a.x.test", "b.x.test", "c.x.test", "a_b.x.test", "no"}).Draw(t, "host"), rapid.SampledFrom([]int{443, 80, 22}).Draw(t, "port"))
			host.TLS = rapid.Bool().Draw(t, "tls")
			rule, isAllowed := today.Match(host.Host, host.Port, host.TLS)
			if !isAllowed {
				continue
			}
			if rule.Protocol == egress.HTTP || rule.Protocol == egress.HTTPS {
				request, use, err := drawRequest(t)
				if rule.Requests != nil && (err != nil || !rule.Requests.Allows(request)) {
					continue
				}
				host.Connections, host.Requests, host.Uses = 0, 1, []substrate.Use{use}
				asked[len(hosts)] = []egress.Request{request}
			}
			hosts = append(hosts, host)
		}
		proposal, fleet := tighten(t, logOf(hosts...), gateway, twoTasks, true)
		next := fleet.Tasks.Get(task("a")).Egress
		if change := egress.Compare(today, next); change.Grants() || !slices.Equal(change.Removed, proposal.Removed) {
			t.Fatalf("it changes %+v, and says %q:\n%s", change, proposal.Removed, proposal.Manifests)
		}
		for i, host := range hosts {
			rule, isAllowed := next.Match(host.Host, host.Port, host.TLS)
			if !isAllowed || rule.Requests != nil && !slices.ContainsFunc(asked[i], rule.Requests.Allows) {
				t.Fatalf("it refuses %+v:\n%s", host, proposal.Manifests)
			}
		}
	})
}
