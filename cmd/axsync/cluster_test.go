package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/axsync/axsync/internal/reconciler/rotating/rotatingtest"
	"github.com/axsync/axsync/internal/runtime/local"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/substrate/ateapi"
)

func TestAtespaceRolesAreEnough(t *testing.T) {
	t.Parallel()
	f := newFrontedFleet(t, local.Simulated)
	target := f.target()
	const grantEditor = `[{role: editor, members: ["user:` + accountID + `"]}]}' | kubectl ate create access-policy -a default -f -`

	f.roles.Clear()
	holds(t, f.axsync(1, target, "plan"), strings.Replace(grantEditor, "editor", "viewer", 1))
	f.roles.Store(accountID+" default", "viewer")
	holds(t, f.axsync(0, target, "plan"), "worker")
	holds(t, f.axsync(1, target, "apply", "--yes"), grantEditor)
	holds(t, f.axsync(1, target, "doctor", "."), "failure  roles", grantEditor)

	f.roles.Store(accountID+" default", "editor")
	f.axsync(0, target, "apply", "--yes", "--wait")
	f.Write("worker.yaml", taskYAML("worker", "echo v2"))
	f.axsync(0, target, "apply", "--yes")
	for _, verb := range []string{"suspend", "resume", "rerun --yes", "quarantine", "release"} {
		f.axsync(0, target, append(strings.Fields(verb), "worker")...)
	}
	holds(t, f.axsync(0, target, "get", "tasks"), "worker")
	f.axsync(0, f.target(), "drift") // with a Redis that knows nothing

	f.Remove("worker.yaml")
	f.Write("axsync.yaml", "fleet: acme\nprune: {keep: 0s}\n")
	f.axsync(0, target, "apply", "--yes", "--allow-prune")
	f.axsync(0, target, "apply", "--yes")
	f.wantEmptyRuntime()
}

func TestAtespaceRolesAreEnoughToAdoptAndDestroy(t *testing.T) {
	t.Parallel()
	f := newFrontedFleet(t, local.Simulated)
	f.axsync(0, f.target(), "apply", "--yes")
	f.axsync(0, f.target(), "block", "example.com", "--reason", "a test", "-a", "default")
	target := f.target() // with a Redis that knows nothing
	f.axsync(0, target, "adopt", "--from", "acme", "--env", "prod")
	holds(t, f.axsync(0, target, "apply", "--yes", "--env", "prod"), "is blocked")
	f.axsync(0, target, "destroy", "--yes", "--env", "prod")
	f.axsync(0, target, "destroy", "--yes", "-a", "default")
	f.wantEmptyRuntime()
}

func TestASecretVariableThatSubstrateQuotesIsMasked(t *testing.T) {
	t.Parallel()
	f := newGitFleet(t)
	f.axsync(0, nil, "plan", "--local", "--sandbox", local.Simulated) // starts the runtime
	proxy := testbed.NewProxy(t, local.Home(f.home).ControlSocket())
	proxy.Hook(func(call *testbed.Call) error {
		if call.Method == "CreateActorTemplate" {
			return status.Errorf(codes.InvalidArgument, "%v is refused", call.Request)
		}
		return call.Forward()
	})
	f.Write("axsync.yaml", "fleet: acme\ndefaults: {image: '"+local.HostImage+"'}\n")
	f.Write("worker.yaml", taskYAML("worker", "login ${TOKEN}"))
	env := []string{"TOKEN=hunter2", "AXSYNC_SUBSTRATE=" + proxy.Address, "AXSYNC_REDIS=" + testbed.Redis(t), "AXSYNC_RUNNER_IMAGE=" + local.RunnerImage}
	for _, output := range []string{f.axsync(1, env, "apply", "--yes", "--var", "TOKEN"), f.axsync(0, env, "history", "-o", "json")} {
		if strings.Contains(output, "hunter2") || !strings.Contains(output, "login ***") {
			t.Error(output)
		}
	}
}

func (f *frontedFleet) wantEmptyRuntime() {
	f.t.Helper()
	actors, err := f.control.ListActors(f.t.Context(), &ateapi.ListActorsRequest{})
	f.check(err)
	templates, err := f.control.ListActorTemplates(f.t.Context(), &ateapi.ListActorTemplatesRequest{})
	f.check(err)
	if len(actors.GetActors())+len(templates.GetActorTemplates()) > 0 {
		f.t.Errorf("left behind: %v %v", actors, templates)
	}
}

func TestWrongCredentialsNameTheirFix(t *testing.T) {
	t.Parallel()
	f := newFrontedFleet(t, local.Simulated)
	target := f.target()
	with := func(name string, content []byte) string { return rotatingtest.Replace(t, f.file(name), content) }

	holds(t, f.axsync(1, target, "plan", "--token-file", with("stale", []byte("hunter2"))), "kubectl create token", "!hunter2")
	f.axsync(0, target, "plan", "--token-file", with("from-notepad", []byte("\ufeff"+f.credentials.Load().token+"\r\n")))
	holds(t, f.axsync(1, target, "plan", "--token-file", "hunter2"), "reading --token-file", "!hunter2")
	holds(t, f.axsync(1, target, "doctor", "--ca-file", with("other-ca", rotatingtest.NewAuthority(t).PEM)), "unknown authority", "fix: give --ca-file")
	holds(t, f.axsync(1, target, "doctor", "--server-name", "other.example.com"), "fix: give --server-name")

	const strangerID = "spiffe://cluster.local/ns/ci/sa/stranger"
	stranger := with("stranger", f.credentials.Load().authority.Issue(strangerID))
	holds(t, f.axsync(1, target, "doctor", "--router-cert", stranger), "add "+strangerID+" to --ingress-allowed-spiffe-ids")
	byCertificate := []string{"plan", "--token-file=", "--client-cert", stranger}
	holds(t, f.axsync(1, target, byCertificate...), `"user:`+strangerID+`"`)
	f.roles.Store(strangerID+" default", "viewer")
	f.axsync(0, target, byCertificate...)
}

func TestTheLoopOutlivesItsCredentials(t *testing.T) {
	t.Parallel()
	f := newFrontedFleet(t, local.Namespaces)
	target := f.target()
	loop := exec.Command(binary, "run", "--interval=100ms", "--repo", f.Dir)
	loop.Env = slices.Concat(target, f.env)
	startProcess(t, loop)
	tasks := func() string { return f.axsync(0, target, "get", "tasks", "--fleet=acme") }
	becomes(t, "worker.*Running", tasks)

	f.rotate()
	f.Write("worker.yaml", taskYAML("worker", "exit 0"))
	f.Commit("Finish")
	// Only the loop suspends a task that has finished, and only the router tells it so.
	becomes(t, "SUSPENDED.*Succeeded", func() string {
		actor, err := f.control.GetActor(t.Context(), &ateapi.GetActorRequest{Actor: &ateapi.ObjectRef{Atespace: "default", Name: "worker"}})
		f.check(err)
		return actor.GetStatus().GetState().String() + tasks()
	})
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	f := newFrontedFleet(t, local.Simulated)
	holds(t, f.axsync(0, nil, "doctor"), "namespaces:", "!api:", "!redis:")
	holds(t, f.axsync(0, f.target(), "doctor", "--canary", "--repo", f.Dir),
		"ok       git:", "ok       api:", "ok       roles: editor of atespace default", "ok       router:", "ok       canary:", "ok       redis:",
		"warning  roles: without the global viewer", "access-policy --global", "warning  redis-persistence", "!namespaces:")
	f.wantEmptyRuntime()
	holds(t, f.axsync(1, nil, "doctor", "--repo", f.Dir, "--branch", "absent", "-o", "json"), `"check": "git"`, `"status": "failure"`, `"fix": "check --repo`)

	redis := testbed.Redis(t)
	f.check(exec.Command("redis-cli", "-s", strings.TrimPrefix(redis, "unix://"), "config", "set", "maxmemory", "1gb", "maxmemory-policy", "allkeys-lru").Run())
	holds(t, f.axsync(1, nil, "doctor", "--redis", redis), "failure  redis-eviction", "maxmemory-policy noeviction")
}

func TestDoctorAndImportScripts(t *testing.T) { runScripts(t, "testdata/adoption", nil) }
