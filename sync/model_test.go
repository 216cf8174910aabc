package sync_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	stdsync "sync"
	"testing"
	"time"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/substrate/ateapi"
	"github.com/axsync/axsync/sync"
)

var modelSeeds = flag.Int("model.seeds", 6, "how many random histories the model test runs")

// reach is what a task can do at each host. More is a weaker protocol.
type reach map[string]int

const (
	readTLS = iota + 1
	anyTLS
)

func reachOf(policy egress.Policy) reach {
	r := reach{}
	for _, rule := range policy {
		r[rule.Host] = map[egress.Protocol]int{egress.HTTPS: readTLS, egress.Passthrough: anyTLS}[rule.Protocol]
	}
	return r
}

func (r reach) and(other reach) reach {
	both := reach{}
	for host, level := range r {
		if level = min(level, other[host]); level > 0 {
			both[host] = level
		}
	}
	return both
}

func (r reach) or(other reach) reach {
	either := reach{}
	maps.Copy(either, r)
	for host, level := range other {
		either[host] = max(either[host], level)
	}
	return either
}

func (r reach) isWithin(other reach) bool { return maps.Equal(r.and(other), r) }

// fleetModel is a second, simple account of what a loop may do. It shares no code with the loop.
type fleetModel struct {
	*looping
	random *rand.Rand
	store  *switchedStore
	loop   *sync.Loop

	// What Git has. The valid ones are those of the last valid commit.
	hosts, validHosts reach
	versions          map[string]int
	dependency        string
	validDependency   string
	isBroken          bool
	needsApproval     bool

	// What operators have ordered.
	blocked, quarantined           map[string]bool
	isFrozen, isGatewayQuarantined bool
	approved                       reach

	mutex stdsync.Mutex
	// may is the most that any task may have. It shrinks only after a step, once that has landed.
	may reach
	// finished has the tasks whose command has ever ended, and ended the run of each "task version" that has.
	finished map[string]bool
	ended    map[string]string
	// awaited are the tasks of which c may have been told to wait for one.
	awaited map[string]bool
}

var (
	modelHosts = []string{"a.example.com", "b.example.com", "c.example.com"}
	modelTasks = []string{"a", "b", "c"}
)

func TestALoopKeepsItsPromisesThroughRandomHistories(t *testing.T) {
	for seed := range *modelSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := startModel(t, seed)
			actions := m.actions()
			names := slices.Sorted(maps.Keys(actions))
			for range 40 {
				name := names[m.random.IntN(len(names))]
				if m.store.isAway.Load() && !strings.HasSuffix(name, "*") {
					continue
				}
				t.Log(name)
				actions[name]()
				m.settleAndCheck()
			}
		})
	}
}

func startModel(t *testing.T, seed int) *fleetModel {
	m := &fleetModel{
		looping: newLooping(t), random: rand.New(rand.NewPCG(7, uint64(seed))), needsApproval: seed%2 == 1,
		hosts: reach{}, versions: map[string]int{"a": 0, "b": 0, "c": 0}, dependency: "a",
		blocked: map[string]bool{}, quarantined: map[string]bool{}, finished: map[string]bool{}, awaited: map[string]bool{},
		ended: map[string]string{},
	}
	m.store = m.switchStore()
	m.proxy.Hook(m.witness)
	m.push()
	m.start(func(loop *sync.Loop) { sweepOften(loop); m.loop = loop })
	m.settleAndCheck()
	return m
}

// actions with a star need no state store.
func (m *fleetModel) actions() map[string]func() {
	host := func() string { return modelHosts[m.random.IntN(len(modelHosts))] }
	task := func() string { return modelTasks[m.random.IntN(len(modelTasks))] }
	editHost := func() {
		m.hosts = m.hosts.or(nil)
		m.hosts[host()] = m.random.IntN(3)
		m.hosts[host()] = m.random.IntN(3)
		m.hosts = m.hosts.and(m.hosts)
		m.push()
	}
	lock, gateway := sync.Lock{Holder: "operator", Timeout: time.Minute}, manifest.Key{Kind: manifest.KindGateway, Atespace: "default", Name: "gw"}
	ctx := m.test.Context()
	return map[string]func(){
		"edit hosts*": editHost, "edit more hosts*": editHost, "edit hosts again*": editHost,
		"change a command*": func() {
			name := task()
			m.versions[name]++
			m.push()
		},
		"swap a dependency*":    func() { m.dependency = modelTasks[m.random.IntN(2)]; m.push() },
		"break or mend a file*": func() { m.isBroken = !m.isBroken && m.random.IntN(2) == 0; m.push() },
		"take or bring Redis*":  func() { m.store.isAway.Store(!m.store.isAway.Load() && m.random.IntN(2) == 0); m.push() },
		"empty Redis": func() {
			m.isFrozen, m.approved = false, nil
			m.open()
			m.flush()
		},
		"freeze or thaw": func() {
			m.isFrozen = !m.isFrozen && m.random.IntN(2) == 0
			m.open()
			m.amend(func(head *state.Head) { head.Freeze = state.Freeze{By: map[bool]string{true: "test"}[m.isFrozen]} })
		},
		"approve": func() {
			m.approved = m.approved.or(m.wanted())
			m.open()
			m.amend(func(head *state.Head) {
				for i := range head.Approvals {
					head.Approvals[i].By = "lead"
				}
			})
		},
		"block*": func() {
			endpoint := egress.Endpoint{Host: host()}
			_, err := m.reconciler().Block(ctx, lock, endpoint, "")
			m.blocked[endpoint.Host] = true
			m.checkOrder(err)
		},
		"unblock": func() {
			if name := host(); m.blocked[name] {
				delete(m.blocked, name)
				m.open()
				m.checkOrder(m.reconciler().Unblock(ctx, lock, egress.Endpoint{Host: name}))
			}
		},
		"quarantine*": func() {
			name := task()
			_, err := m.reconciler().Quarantine(ctx, lock, []manifest.Key{m.key(name)}, "")
			m.quarantined[name] = true
			m.checkOrder(err)
		},
		"release": func() {
			for name := range m.quarantined {
				delete(m.quarantined, name)
				m.checkOrder(m.do(lifecycle.Release{Hold: hold.Quarantined}, name))
			}
		},
		"quarantine or release the Gateway": func() {
			var err error
			m.isGatewayQuarantined = !m.isGatewayQuarantined && m.random.IntN(2) == 0
			if m.isGatewayQuarantined {
				_, err = m.reconciler().QuarantineGateway(ctx, lock, gateway, "")
			} else {
				_, err = m.reconciler().ReleaseGateway(ctx, lock, gateway)
			}
			m.checkOrder(err)
		},
		"finish": func() { m.end(task()) }, "finish another": func() { m.end(task()) },
	}
}

func (m *fleetModel) end(name string) {
	if m.actor(name).IsUp() && !m.isBroken {
		template := m.template(name)
		m.mutex.Lock()
		m.ended[template.Spec.Command[0]], m.finished[name] = template.Run, true
		m.mutex.Unlock()
		m.finish(name, 0)
	}
}

func (m *fleetModel) push() {
	var rules []string
	for _, host := range slices.Sorted(maps.Keys(m.hosts)) {
		rules = append(rules, fmt.Sprintf("{%s: {hostnames: [%s], ports: {numbers: [443]}}}", map[int]string{readTLS: "https", anyTLS: "tlsPassthrough"}[m.hosts[host]], host))
	}
	m.files["gw.yaml"] = document("Gateway", "gw", "egress: ["+strings.Join(rules, ", ")+"]")
	for name, version := range m.versions {
		m.task(name, fmt.Sprintf("%scommand: [%s %d]", viaGateway, name, version))
	}
	m.files[manifest.ConfigFile] = "tasks: [{match: {name: c}, dependsOn: [{task: " + m.dependency + ", until: Succeeded}]}]\n"
	if m.needsApproval {
		m.files[manifest.ConfigFile] += `policy: {rules: [{name: grants, for: Change, requireApproval: "size(change.egress.added) > 0"}]}` + "\n"
	}
	if m.isBroken {
		m.files["b.yaml"] += "\t{"
	} else {
		m.validHosts, m.validDependency = m.hosts, m.dependency
	}
	m.open()
	m.commit()
}

// wanted is the most that Git and the blocks allow.
func (m *fleetModel) wanted() reach {
	wanted := m.hosts.and(m.validHosts)
	maps.DeleteFunc(wanted, func(host string, _ int) bool { return m.blocked[host] })
	return wanted
}

// open lets the loop do what has become allowed, before it can learn of that.
func (m *fleetModel) open() {
	wanted := m.wanted()
	if m.isFrozen || m.store.isAway.Load() {
		return
	}
	if m.needsApproval {
		wanted = wanted.and(m.approved)
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.may, m.awaited[m.validDependency] = m.may.or(wanted), true
}

// witness checks each write as it happens.
func (m *fleetModel) witness(call *testbed.Call) error {
	switch request := call.Request.(type) {
	case interface{ GetEgressPolicy() *ateapi.EgressPolicy }:
		m.mutex.Lock()
		if written := reachOf(ateapi.PolicyOf(request.GetEgressPolicy().GetRules())); !written.isWithin(m.may) {
			m.test.Errorf("%v was written, and only %v is allowed", written, m.may)
		}
		m.mutex.Unlock()
	case *ateapi.ResumeActorRequest:
		name := request.GetActor().GetName()
		actor, err := m.direct.Actor(context.Background(), m.key(name))
		if err != nil {
			return err
		}
		template, err := m.direct.Template(context.Background(), actor.Template)
		if err != nil {
			return err
		}
		m.checkStart(name, template, !actor.HasSnapshot)
	}
	return call.Forward()
}

func (m *fleetModel) checkStart(name string, template *substrate.Template, isFirst bool) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	// A run that has ended is resumed to read its output, and its runner then starts no command.
	if run, hasEnded := m.ended[template.Spec.Command[0]]; hasEnded && run != template.Run {
		m.test.Errorf("%q ran twice", template.Spec.Command[0])
	}
	isMet := m.awaited["a"] && m.finished["a"] || m.awaited["b"] && m.finished["b"]
	if name == "c" && isFirst && !isMet {
		m.test.Errorf("c started, waiting for %v, when only %v had finished", m.awaited, m.finished)
	}
}

// checkOrder wants a command's order to be in force as soon as it returns.
func (m *fleetModel) checkOrder(err error) {
	m.test.Helper()
	if isExpected := m.store.isAway.Load() && errors.Is(err, sync.ErrNotRecorded); err != nil && !isExpected {
		m.test.Fatal(err)
	}
	m.checkNarrowed()
}

func (m *fleetModel) checkNarrowed() {
	m.test.Helper()
	for _, name := range modelTasks {
		live, isQuarantined := m.liveReach(name), m.quarantined[name] || m.isGatewayQuarantined
		if !live.isWithin(m.wanted()) || isQuarantined && (len(live) > 0 || m.actor(name).IsUp()) {
			m.test.Fatalf("%s has %v, where %v is allowed and its quarantine is %v", name, live, m.wanted(), isQuarantined)
		}
	}
}

func (m *fleetModel) liveReach(name string) reach {
	return reachOf(must(m.direct.Policy(m.test.Context(), m.key(name)))(m.test).Rules)
}

func (m *fleetModel) settleAndCheck() {
	m.test.Helper()
	m.awaitNarrowing(m.loop)
	m.checkNarrowed()
	if !m.store.isAway.Load() {
		m.afterAnotherPass()
		m.afterAnotherPass()
		m.checkNarrowed()
		if all := must(m.target.State.Head(m.test.Context(), "acme"))(m.test).Approvals; len(all.Waiting()) == len(all) {
			m.approved = nil
		}
	}
	isOpen := !m.isFrozen && !m.store.isAway.Load() && !m.needsApproval
	m.mutex.Lock()
	m.may = m.may.and(m.wanted())
	if isOpen && !m.quarantined["c"] && !m.isGatewayQuarantined {
		m.awaited = map[string]bool{m.validDependency: true}
	}
	m.mutex.Unlock()
	for _, name := range modelTasks {
		if isOpen && !m.quarantined[name] && !m.isGatewayQuarantined {
			m.eventually("the reach of "+name, func() any { return m.liveReach(name) }, fmt.Sprint(m.wanted()))
		}
	}
	for _, name := range modelTasks {
		if _, hasEnded := m.ended[m.template(name).Spec.Command[0]]; hasEnded && !m.store.isAway.Load() {
			m.eventually("whether "+name+" is up after its end", func() any { return m.actor(name).IsUp() }, "false")
		}
	}
	if m.test.Failed() {
		m.test.FailNow()
	}
}
