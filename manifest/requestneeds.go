package manifest

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"

	"github.com/axsync/axsync/egress"
)

// refusedNeeds warns of a Workspace's repositories and MCP servers that a Gateway's request rules refuse.
func refusedNeeds(workspace *Workspace, gateway *Gateway) (warnings []Diagnostic) {
	check := func(address, what, fix string, ask func(path string) (egress.Request, error)) {
		parsed, err := url.Parse(address)
		rule, ruleErr := ruleForURL(address)
		if err != nil || ruleErr != nil {
			return
		}
		rules, isListed := gateway.requests[rule.Host]
		if !isListed {
			return
		}
		path := cmp.Or(parsed.EscapedPath(), "/")
		if request, err := ask(path); err != nil || !rules.Allows(request) {
			warnings = append(warnings, warningAt(rules.at,
				fmt.Sprintf("%s needs the %s at %s, which these rules of %s refuse", workspace.Key, what, quote(path), gateway.Key), fix))
		}
	}
	for _, repo := range workspace.Setup.Git {
		check(repo.URL, "repository", "list it under git", func(path string) (egress.Request, error) { return egress.GitRequest(egress.Fetch, path) })
	}
	for _, server := range workspace.Setup.MCPServers {
		check(server.Endpoint, "MCP server", "list its tools, and its path under paths", func(path string) (egress.Request, error) {
			request, err := egress.NewRequest(http.MethodPost, path, "")
			return request.AsMCP(), err
		})
	}
	return warnings
}
