package sync_test

import (
	"context"
	"fmt"
	"strings"
	stdsync "sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/redis/go-redis/v9"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/runtime/local"
	"github.com/axsync/axsync/internal/runtime/localtest"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/substrate/ateapi"
	"github.com/axsync/axsync/sync"
)

// servers are a simulated runtime behind a proxy, and a real Redis.
type servers struct {
	api    ateapi.ControlClient
	direct *substrate.Client
	proxy  *testbed.Proxy
	redis  *redis.Client
	target sync.Target
}

func startServers(t *testing.T) *servers {
	t.Helper()
	home, redisURL := localtest.Start(t), testbed.Redis(t)
	s := &servers{api: localtest.Client(t, home), proxy: testbed.NewProxy(t, home.ControlSocket())}
	s.direct = must(substrate.Dial(substrate.Config{Address: "unix://" + home.ControlSocket()}))(t)
	s.redis = redis.NewClient(must(redis.ParseURL(redisURL))(t))
	s.target = sync.Target{
		Substrate:    must(substrate.Dial(substrate.Config{Address: s.proxy.Address}))(t),
		Router:       must(substrate.NewRouter(substrate.RouterConfig{Address: "unix://" + home.RouterSocket()}))(t),
		State:        must(state.Redis{URL: redisURL}.Open(t.Context()))(t),
		DefaultImage: local.HostImage, RunnerImage: local.RunnerImage,
	}
	if cluster := must(local.ClusterFromEnv())(t); cluster != nil {
		s.target.IsCluster, s.target.EgressLag = true, cluster.PolicyLag
	}
	t.Cleanup(s.target.Router.Close)
	t.Cleanup(func() {
		_, _, _, _ = s.direct.Close(), s.redis.Close(), s.target.Substrate.Close(), s.target.State.Close()
	})
	return s
}

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Fatalf(format string, values ...any)
	Context() context.Context
}

func must[T any](value T, err error) func(tester) T {
	return func(t tester) T {
		t.Helper()
		if err != nil {
			t.Fatalf("%v", err)
		}
		return value
	}
}

func equal[T any](t tester, what string, got, want T) {
	t.Helper()
	if difference := cmp.Diff(want, got, cmpopts.EquateEmpty()); difference != "" {
		t.Fatalf("%s (-want +got):\n%s", what, difference)
	}
}

// world is one fleet, whose objects are in an atespace of their own.
type world struct {
	*servers
	t        tester
	name     string
	atespace string
	files    map[string]string
	request  sync.Request
}

func newWorld(t *testing.T) *world {
	t.Helper()
	t.Parallel()
	return startServers(t).world(t, "acme", "default")
}

func (s *servers) world(t tester, name, atespace string) *world {
	return &world{servers: s, t: t, name: name, atespace: atespace, files: map[string]string{}}
}

func document(kind, name, spec string) string {
	return fmt.Sprintf("apiVersion: ax.io/v1alpha1\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n", kind, name, spec)
}

func gatewayDocument(hosts ...string) string {
	entries := make([]string, len(hosts))
	for i, host := range hosts {
		entries[i] = fmt.Sprintf("{host: %q}", host)
	}
	return document("Gateway", "gw", "egress: {allowlist: {hosts: ["+strings.Join(entries, ", ")+"]}}")
}

func (w *world) task(name, spec string)  { w.files[name+".yaml"] = document("Task", name, spec) }
func (w *world) gateway(hosts ...string) { w.files["gw.yaml"] = gatewayDocument(hosts...) }
func (w *world) remove(name string)      { delete(w.files, name+".yaml") }

func (w *world) key(name string) manifest.Key {
	return manifest.Key{Kind: manifest.KindTask, Atespace: w.atespace, Name: name}
}

func (w *world) ref(name string) *ateapi.ObjectRef {
	return &ateapi.ObjectRef{Atespace: w.atespace, Name: name}
}

func (w *world) fleet() *manifest.Fleet {
	w.t.Helper()
	files := fstest.MapFS{}
	for name, content := range w.files {
		files[name] = &fstest.MapFile{Data: []byte(content)}
	}
	result := manifest.NewLoader(manifest.Options{Atespace: w.atespace}).Load(files)
	equal(w.t, "manifest errors", result.Errors, nil)
	return result.Fleet
}

// reconciler is new each time, as after a restart of axsync.
func (w *world) reconciler() *sync.Reconciler {
	return &sync.Reconciler{Target: w.target, Identity: plan.Identity{Fleet: w.name}}
}

func (w *world) plan() *plan.Plan {
	w.t.Helper()
	request := w.request
	request.Fleet = w.fleet()
	return must(w.reconciler().Plan(w.t.Context(), request))(w.t)
}

func (w *world) locked(write func(*apply.Applier) error) error {
	return w.reconciler().Locked(w.t.Context(), sync.Lock{Holder: "test", Timeout: time.Minute}, write)
}

func (w *world) tryApply() (result *apply.Result, err error) {
	w.t.Helper()
	err = w.locked(func(applier *apply.Applier) (err error) {
		reconciler, request := w.reconciler(), w.request
		request.Fleet = w.fleet()
		p := must(reconciler.Plan(w.t.Context(), request))(w.t)
		result, err = reconciler.Apply(w.t.Context(), applier, p, p.Allowed, sync.ApplyOptions{})
		return err
	})
	return result, err
}

// apply must work and leave nothing to do. It returns the tasks' changes, as "action name".
func (w *world) apply() []string {
	w.t.Helper()
	result := must(w.tryApply())(w.t)
	for _, outcome := range result.Failed() {
		w.t.Fatalf("%s %s: %v", outcome.Change.Action, outcome.Key, outcome.Err)
	}
	again := w.plan()
	equal(w.t, "the plan after an apply", actions(again.Changes), nil)
	equal(w.t, "the records to write after an apply", len(again.Steps), 0)
	return actions(result.Done())
}

func (w *world) wantApply(changes ...string) {
	w.t.Helper()
	equal(w.t, "changes", w.apply(), changes)
}

func actions(changes []*plan.Change) []string {
	var list []string
	for _, change := range changes {
		if change.Kind != manifest.KindTask {
			continue
		}
		text := string(change.Action) + " " + change.Name
		if change.Cause == plan.Drift {
			text += " (drift)"
		}
		list = append(list, text)
	}
	return list
}

func (w *world) actor(name string) *substrate.Actor {
	w.t.Helper()
	return must(w.direct.Actor(w.t.Context(), w.key(name)))(w.t)
}

func (w *world) template(name string) *substrate.Template {
	w.t.Helper()
	return must(w.direct.Template(w.t.Context(), w.actor(name).Template))(w.t)
}

func (w *world) reach(name string) []string {
	w.t.Helper()
	return must(w.direct.Policy(w.t.Context(), w.key(name)))(w.t).Rules.Targets()
}

func (w *world) record(name string) *state.Record {
	w.t.Helper()
	return must(w.target.State.Records(w.t.Context(), state.Owner(w.name)))(w.t)[w.key(name)]
}

func (w *world) status(name string) lifecycle.Status {
	w.t.Helper()
	return must(w.target.Look(w.t.Context(), w.key(name)))(w.t).Status(*w.record(name).Task)
}

func (w *world) flush() { must(w.redis.FlushAll(w.t.Context()).Result())(w.t) }

// byHand writes to Substrate behind axsync's back.
func (w *world) byHand() *substrate.Writer { return w.direct.Writer(func() error { return nil }) }

func (w *world) editPolicy(name string, hosts ...string) {
	w.t.Helper()
	scratch := w.world(w.t, w.name, w.atespace)
	scratch.gateway(hosts...)
	rules := scratch.fleet().Gateways.Get(manifest.Key{Kind: manifest.KindGateway, Atespace: w.atespace, Name: "gw"}).Egress
	must(w.byHand().SetPolicy(w.t.Context(), w.actor(name), substrate.Policy{}, func(egress.Policy) egress.Policy { return rules }))(w.t)
}

// finish does what the loop does when a runner reports an exit.
func (w *world) finish(name string, code int) {
	w.t.Helper()
	sighting := lifecycle.Sighting{Actor: w.actor(name), Runner: &launch.Status{Stage: launch.Exited, ExitCode: code}}
	must(0, w.locked(func(applier *apply.Applier) error {
		_, err := w.reconciler().Tend(w.t.Context(), applier, w.fleet(), []lifecycle.Sighting{sighting})
		return err
	}))(w.t)
}

// calls returns the methods that reach Substrate during do and that keep accepts, in order.
func (w *world) calls(keep func(*testbed.Call) bool, do func()) []string {
	var mutex stdsync.Mutex
	var methods []string
	w.proxy.Hook(func(call *testbed.Call) error {
		if keep(call) {
			mutex.Lock()
			methods = append(methods, call.Method)
			mutex.Unlock()
		}
		return call.Forward()
	})
	defer w.proxy.Hook(nil)
	do()
	mutex.Lock()
	defer mutex.Unlock()
	return methods
}

func (w *world) writes(do func()) []string { return w.calls((*testbed.Call).IsWrite, do) }
