package cliconfig

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/launch/agentcli"
)

// Servers lists a task's servers by name. Of two with one name the later wins, and one
// that a manifest names wins over one from a registry. A command inherits env.
func Servers(assignment launch.Assignment, env map[string]string) (servers []agentcli.Server) {
	var found, named []launch.MCPServer
	for _, binding := range assignment.Spec.Workspaces {
		found = append(found, assignment.FoundServers(binding.Workspace)...)
		named = append(named, binding.Workspace.MCPServers...)
	}
	byName := map[string]launch.MCPServer{}
	for _, server := range slices.Concat(found, named) {
		byName[server.Name] = server
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		server := agentcli.Server{MCPServer: byName[name], MCPOptions: assignment.Spec.MCP[name]}
		if server.Command != "" {
			server.Inherits = slices.DeleteFunc(slices.Sorted(maps.Keys(env)), func(name string) bool { return !isShellName(name) })
		}
		servers = append(servers, server)
	}
	return servers
}

var isShellName = regexp.MustCompile(`^[A-Za-z_]\w*$`).MatchString

// AXFile is the content of AX_MCP_CONFIG_FILE, whose format is also Claude Code's.
func AXFile(servers []agentcli.Server) ([]byte, error) {
	entries := table{}
	for _, server := range servers {
		entries[server.Name] = withoutEmpty(agentcli.ClaudeCode.Server(server))
	}
	return json.Marshal(table{agentcli.ClaudeCode.ServersKey: entries})
}

// HandshakeTimeout is how long a server may take.
const HandshakeTimeout = 10 * time.Second

// An endpoint may hold a token.
var quotedURL = regexp.MustCompile(`"?https?://\S+ ?`)

// Handshake opens and closes a session with an HTTP server.
func Handshake(ctx context.Context, through http.RoundTripper, server agentcli.Server) error {
	client := &http.Client{Transport: withHeaders{through, server}, Timeout: HandshakeTimeout}
	transport := &mcp.StreamableClientTransport{Endpoint: server.Endpoint, HTTPClient: client, MaxRetries: -1, DisableStandaloneSSE: true}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "ax-task-runner", Version: "1"}, nil).Connect(ctx, transport, nil)
	if err != nil {
		return errors.New(quotedURL.ReplaceAllString(err.Error(), ""))
	}
	_ = session.Close() // the server has answered, whatever it makes of a goodbye
	return nil
}

type withHeaders struct {
	http.RoundTripper
	server agentcli.Server
}

func (w withHeaders) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	// A redirect to another host gets none.
	if endpoint, err := url.Parse(w.server.Endpoint); err == nil && endpoint.Host == request.URL.Host {
		for name, value := range w.server.Headers {
			request.Header.Set(name, value)
		}
	}
	return w.RoundTripper.RoundTrip(request)
}
