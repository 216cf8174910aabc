package local

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/axsync/axsync/internal/runtime/control"
)

// ClusterVariable holds a Cluster, as "200ms,5m,15m", for the commands and the runtime of a test.
const ClusterVariable = "AXSYNC_TEST_CLUSTER"

// Cluster makes a runtime treat tasks as Substrate does. It is for tests, which choose
// shorter times than a cluster has.
type Cluster struct {
	// PolicyLag is for how long the gateway keeps a policy, and RouterTimeout when a response is cut.
	PolicyLag, RouterTimeout time.Duration
	// Checkpoint is the default interval that commands use with this runtime.
	Checkpoint time.Duration
}

// ClusterFromEnv returns nil outside a test.
func ClusterFromEnv() (*Cluster, error) {
	text := os.Getenv(ClusterVariable)
	if text == "" {
		return nil, nil
	}
	var cluster Cluster
	fields := []*time.Duration{&cluster.PolicyLag, &cluster.RouterTimeout, &cluster.Checkpoint}
	for i, part := range strings.SplitN(text, ",", len(fields)) {
		var err error
		if *fields[i], err = time.ParseDuration(part); err != nil {
			return nil, fmt.Errorf("%s: %w", ClusterVariable, err)
		}
	}
	return &cluster, nil
}

// Cause brings a mishap upon a runtime that has a Cluster.
func Cause(ctx context.Context, home Home, mishap control.Mishap) error {
	_, err := home.post(ctx, mishapPath, []byte(mishap))
	return err
}
