package manifest

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/launch"
)

// NeededRequest is the fetch of a Workspace's repository, or a message to one of its MCP servers.
type NeededRequest struct {
	egress.Request
	Host string
	path string
	// Unclear is set for a URL that any request rules refuse.
	Unclear error
}

// NeededRequests lists what a Workspace asks of hosts.
func NeededRequests(workspace *launch.Workspace) (needed []NeededRequest) {
	add := func(address string, ask func(path string) (egress.Request, error)) {
		if parsed, err := url.Parse(address); err == nil && parsed.Hostname() != "" {
			need := NeededRequest{Host: strings.ToLower(parsed.Hostname()), path: cmp.Or(parsed.EscapedPath(), "/")}
			need.Request, need.Unclear = ask(need.path)
			needed = append(needed, need)
		}
	}
	for _, repo := range workspace.Git {
		add(repo.URL, func(path string) (egress.Request, error) { return egress.GitRequest(egress.Fetch, path) })
	}
	for _, server := range workspace.MCPServers {
		add(server.Endpoint, func(path string) (egress.Request, error) {
			request, err := egress.NewRequest(http.MethodPost, path, "")
			return request.AsMCP(), err
		})
	}
	return needed
}

// refusedNeeds warns of a Workspace's repositories and MCP servers that a Gateway's request rules refuse.
func refusedNeeds(workspace *Workspace, gateway *Gateway) (warnings []Diagnostic) {
	for _, need := range NeededRequests(workspace.Setup) {
		rules, isListed := gateway.requests[need.Host]
		if !isListed || need.Unclear == nil && rules.Allows(need.Request) {
			continue
		}
		what, fix := "repository", "list it under git"
		if need.Kind == egress.Tool {
			what, fix = "MCP server", "list its tools, and its path under paths"
		}
		warnings = append(warnings, warningAt(rules.at,
			fmt.Sprintf("%s needs the %s at %s, which these rules of %s refuse", workspace.Key, what, quote(need.path), gateway.Key), fix))
	}
	return warnings
}
