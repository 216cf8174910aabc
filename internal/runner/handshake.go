package runner

import (
	"context"
	"slices"
	"time"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/internal/runner/cliconfig"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/launch/agentcli"
)

const (
	handshakeRounds    = 4
	parallelHandshakes = 8
)

// checkServers shakes hands with the HTTP MCP servers beside the command, which does not
// wait. The channel is closed once each has been tried.
func (t *task) checkServers(ctx context.Context) <-chan struct{} {
	tried := make(chan struct{})
	servers := slices.DeleteFunc(cliconfig.Servers(t.Assignment, nil), func(s agentcli.Server) bool { return s.Endpoint == "" })
	if len(servers) == 0 {
		close(tried)
		return tried
	}
	t.setCondition(launch.Condition{Type: serverSilent.condition, Status: "Unknown", Reason: "NoAnswerYet"})
	go func() {
		servers = t.shakeHands(ctx, servers)
		close(tried)
		// The command itself may be what starts a server.
		for round := 1; round < handshakeRounds && len(servers) > 0 && ctx.Err() == nil; round++ {
			_ = parallel.Pause(ctx, time.Second<<(2*round-2))
			servers = t.shakeHands(ctx, servers)
		}
	}()
	return tried
}

// shakeHands sets the condition and returns the servers that failed.
func (t *task) shakeHands(ctx context.Context, servers []agentcli.Server) (failed []agentcli.Server) {
	transport := t.transport()
	defer transport.CloseIdleConnections()
	results := make([]error, len(servers))
	// Only the end of ctx is an error, and then no result counts.
	_ = parallel.Each(ctx, len(servers), parallelHandshakes, func(i int) error {
		ctx, cancel := context.WithTimeout(ctx, cliconfig.HandshakeTimeout)
		defer cancel()
		results[i] = cliconfig.Handshake(ctx, transport, servers[i])
		return nil
	})
	var conditions []launch.Condition
	for i, err := range results {
		if err != nil {
			failed, conditions = append(failed, servers[i]), serverSilent.add(conditions, servers[i].Name+" ("+err.Error()+")")
		}
	}
	if ctx.Err() == nil {
		t.setCondition(append(conditions, launch.Condition{Type: serverSilent.condition, Status: "True", Reason: "HandshakeSucceeded"})[0])
	}
	return failed
}
