package kube

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/axsync/axsync/internal/testbed"
)

func TestAValueIsRenewedAndOutlastsAFailedRenewal(t *testing.T) {
	start := time.Now()
	now, fetches, failure := start, 0, error(nil)
	value := (&Cluster{now: func() time.Time { return now }}).renewed(func(context.Context) ([]byte, error) {
		fetches++
		return fmt.Append(nil, fetches), failure
	})
	away := errors.New("away")
	for _, step := range []struct {
		minute  time.Duration
		failure error
		want    string
	}{{0, nil, "1"}, {4, nil, "1"}, {5, nil, "2"}, {11, away, "2"}, {15, away, ""}, {15, nil, ""}, {16, nil, "5"}} {
		now, failure = start.Add(step.minute*time.Minute), step.failure
		if got, err := value(t.Context()); string(got) != step.want || (err != nil) != (step.want == "") {
			t.Errorf("minute %d: %q, %v; want %q", step.minute, got, err, step.want)
		}
	}
}

func TestAForwardThatEndsIsStartedAgain(t *testing.T) {
	dir := t.TempDir()
	const kubectl = `#!/bin/sh
cd "$(dirname "$0")"
address=$(cat address) || { echo "error: no pod for $*" >&2; exit 1; }
echo "Forwarding from $address -> 443"
while [ "$(cat address)" = "$address" ]; do sleep 0.02; done`
	if err := os.WriteFile(filepath.Join(dir, "kubectl"), []byte(kubectl), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	cluster, err := Open("prod")
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	const service = "api.ate-system.svc.cluster.local:443"
	if _, err := cluster.Dial(t.Context(), "tcp", service); err == nil ||
		!strings.HasSuffix(err.Error(), "no pod for --context=prod port-forward --address=127.0.0.1 --namespace=ate-system service/api :443") {
		t.Error(err)
	}
	for range 2 {
		pod, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer pod.Close()
		if err := os.WriteFile(filepath.Join(dir, "address"), []byte(pod.Addr().String()), 0o600); err != nil {
			t.Fatal(err)
		}
		testbed.Eventually(t, func() error {
			connection, err := cluster.Dial(t.Context(), "tcp", service)
			if err != nil {
				return err
			}
			defer connection.Close()
			if connection.RemoteAddr().String() != pod.Addr().String() {
				return errors.New("still the old pod")
			}
			return nil
		})
	}
}
