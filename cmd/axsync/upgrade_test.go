package main

import (
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/axsync/axsync/internal/testbed"
)

// TestUpgrade opens what the first release wrote, with each state store.
func TestUpgrade(t *testing.T) {
	data, err := filepath.Abs("testdata/v1")
	testbed.Check(t, err)
	for _, store := range []string{"sqlite", "redis"} {
		t.Run(store, func(t *testing.T) {
			// restore puts the home and the state in place, with the manifests and plan.json in "fleet".
			restore := func(ts *testscript.TestScript, _ bool, _ []string) {
				ts.Check(ts.Exec("tar", "-xzf", filepath.Join(data, store+"-home.tar.gz"), "-C", ts.Getenv("AXSYNC_HOME")))
				ts.Check(ts.Exec("cp", "-r", filepath.Join(data, "fleet"), "fleet"))
				ts.Check(ts.Exec("cp", filepath.Join(data, store+"-plan.json"), "fleet/plan.json"))
				if store == "redis" {
					startRedis(ts, false, nil)
					ts.Check(ts.Exec("sh", "-c", `redis-cli -s "$REDIS_SOCKET" < "$0"`, filepath.Join(data, "redis-keys.txt")))
				}
			}
			runScripts(t, "testdata/upgrade", map[string]scriptCommand{"restore": restore})
		})
	}
}
