package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/redis/go-redis/v9"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/substrate/ateapi"
)

// likeCluster has the runtime serve only the Control API, so that no call goes in a batch.
const likeCluster = "AXSYNC_TEST_CLUSTER=0s,5m,15m"

// applyAndPlan times an apply from empty and a plan that finds nothing, and then calls more.
func applyAndPlan(s shape, more func(*rig), env ...string) (applied, planned cost) {
	r := newRig("simulated", env...)
	defer r.close()
	s.write(r.fleet)
	applied, planned = r.run("apply", "--yes"), r.plan()
	if more != nil {
		more(r)
	}
	return applied, planned
}

func besideOpenTofu() {
	s := shape{tasks: *tasks}
	var planned, tofuApplied, tofuPlanned cost
	applied := median(3, func() (applied cost) {
		applied, planned = applyAndPlan(s, nil)
		return applied
	})
	applyAndPlan(s, func(r *rig) {
		row("bare gRPC reads of every policy, a call each", "%8.3f s", newBare(r, s).readAll().time.Seconds())
		client := redis.NewClient(must(redis.ParseURL(r.redisURL)))
		defer client.Close()
		row("floor: bare Redis read of every record", "%8.3f s", timed(func() { must(client.HGetAll(context.Background(), "axsync:{bench}:records").Result()) }).time.Seconds())

		dir := filepath.Join(r.dir, "tofu")
		s.writeTofu(dir)
		run := func(args ...string) cost {
			return measure(exec.Command(*tofu, append([]string{"-chdir=" + dir}, args...)...))
		}
		run("init")
		tofuApplied, tofuPlanned = run("apply", "-auto-approve"), run("plan", "-detailed-exitcode")
	})
	row("axsync apply from empty", "%s", applied)
	row("OpenTofu apply from empty", "%s", tofuApplied)
	row("  OpenTofu over axsync", "%s", tofuApplied.over(applied))
	row("axsync plan", "%s", planned)
	row("OpenTofu plan", "%s", tofuPlanned)
	row("  OpenTofu over axsync", "%s", tofuPlanned.over(planned))
	applied, planned = applyAndPlan(s, nil, likeCluster)
	row("axsync apply from empty, without batches", "%s", applied)
	row("axsync plan, without batches", "%s", planned)
}

func scale() {
	var lastApplied, lastPlanned cost
	for _, size := range []int{*tasks / 100, *tasks / 10, *tasks, *tasks * 10} {
		applied, planned := applyAndPlan(shape{tasks: size}, nil)
		growth := func(now, last cost) string {
			if last.time == 0 {
				return ""
			}
			return now.over(last)
		}
		row(fmt.Sprintf("apply, %d tasks", size), "%s %s", applied, growth(applied, lastApplied))
		row(fmt.Sprintf("plan, %d tasks", size), "%s %s", planned, growth(planned, lastPlanned))
		lastApplied, lastPlanned = applied, planned
	}
}

// bare makes the calls that a pass cannot do without, and nothing else.
type bare struct {
	api      ateapi.ControlClient
	agents   []agent
	policies []*ateapi.EgressPolicy
}

func newBare(r *rig, s shape) *bare {
	connection := must(grpc.NewClient("unix://"+r.socket(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	return &bare{api: ateapi.NewControlClient(connection), agents: s.agents(), policies: make([]*ateapi.EgressPolicy, s.tasks)}
}

func (b *bare) each(call func(i int, actor *ateapi.ObjectRef) (*ateapi.EgressPolicy, error)) cost {
	return timed(func() {
		check(parallel.Each(context.Background(), len(b.agents), substrate.Concurrency, func(i int) (err error) {
			b.policies[i], err = call(i, &ateapi.ObjectRef{Atespace: b.agents[i].atespace, Name: b.agents[i].name})
			return err
		}))
	})
}

func (b *bare) readAll() cost {
	return b.each(func(_ int, actor *ateapi.ObjectRef) (*ateapi.EgressPolicy, error) {
		return b.api.GetActorEgressPolicy(context.Background(), &ateapi.GetActorEgressPolicyRequest{Actor: actor, Name: ateapi.PolicyName})
	})
}

// writeAll needs the versions from readAll.
func (b *bare) writeAll(hosts []string) cost {
	var rules []egress.Rule
	for _, host := range hosts {
		rules = append(rules, egress.Rule{Host: host, Port: 443, Protocol: egress.Passthrough})
	}
	stored := ateapi.PolicyRules(egress.NewPolicy(rules))
	return b.each(func(i int, actor *ateapi.ObjectRef) (*ateapi.EgressPolicy, error) {
		b.policies[i].Rules = stored
		return b.api.UpdateActorEgressPolicy(context.Background(), &ateapi.UpdateActorEgressPolicyRequest{Actor: actor, EgressPolicy: b.policies[i]})
	})
}
