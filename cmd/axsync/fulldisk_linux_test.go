package main

import (
	"os"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/rogpeppe/go-internal/testscript"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/axsync/axsync/internal/runtime/local"
	"github.com/axsync/axsync/internal/runtime/localtest"
	"github.com/axsync/axsync/internal/runtime/sandbox"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/substrate/ateapi"
)

func TestAFullDisk(t *testing.T) {
	if err := sandbox.Check(); err != nil {
		testbed.Skip(t, err.Error())
	}
	if testbed.InOwnMounts(t, "AXSYNC_TEST_BINARY="+binary) {
		runScripts(t, "testdata/fulldisk", map[string]scriptCommand{
			"small-home": smallHome, "start-upstream": startUpstream, "jam-records": jamRecords, "keep-hosts": keepHosts,
		})
	}
}

// small-home leaves the runtime's home 64 MiB beside its copy of the binary.
func smallHome(ts *testscript.TestScript, _ bool, _ []string) {
	program, err := os.Stat(binary)
	ts.Check(err)
	unmount, err := testbed.MountSmallDisk(ts.Getenv("AXSYNC_HOME"), int(program.Size()>>20)+64)
	ts.Check(err)
	ts.Defer(func() {
		_ = ts.Exec("axsync", "local", "down")
		unmount()
	})
}

// jam-records asks, on a full disk, for more than runtime.db has spare.
func jamRecords(ts *testscript.TestScript, _ bool, _ []string) {
	ctx, client := testOf(ts).Context(), localtest.Client(testOf(ts), local.Home(ts.Getenv("AXSYNC_HOME")))
	listed, err := client.ListActorTemplates(ctx, &ateapi.ListActorTemplatesRequest{})
	ts.Check(err)
	large := listed.GetActorTemplates()[0]
	large.Metadata.Name, large.Containers[0].Env = uuid.NewString(), nil
	for _, name := range "ABCDEFGHIJKLMNOP" {
		large.Containers[0].Env = append(large.Containers[0].Env, &ateapi.EnvVar{Name: string(name), Value: strings.Repeat("x", 32<<10)})
	}
	if _, err := client.CreateActorTemplate(ctx, &ateapi.CreateActorTemplateRequest{ActorTemplate: large}); status.Code(err) != codes.Unavailable {
		ts.Fatalf("the write was answered with %v", err)
	}
}

// keep-hosts TASK HOST... writes a task's policy through gRPC. Negated, the write must be refused.
func keepHosts(ts *testscript.TestScript, negated bool, args []string) {
	ctx, client := testOf(ts).Context(), localtest.Client(testOf(ts), local.Home(ts.Getenv("AXSYNC_HOME")))
	actor := &ateapi.ObjectRef{Atespace: "default", Name: args[0]}
	policy, err := client.GetActorEgressPolicy(ctx, &ateapi.GetActorEgressPolicyRequest{Actor: actor, Name: "default"})
	ts.Check(err)
	policy.Rules = []*ateapi.EgressRule{{Http: &ateapi.HttpRule{Hostnames: args[1:]}}}
	_, err = client.UpdateActorEgressPolicy(ctx, &ateapi.UpdateActorEgressPolicyRequest{Actor: actor, EgressPolicy: policy})
	if (err != nil) != negated {
		ts.Fatalf("the write was answered with %v", err)
	}
}
