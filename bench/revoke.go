package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate"
)

// trouble is what goes on while a host is revoked from the task "worker".
type trouble struct {
	label string
	// flags are the loop's, and begin is called once that is in sync.
	flags func(*rig) []string
	begin func(*revoking)
}

var troubles = []trouble{
	{label: "nothing is wrong", begin: func(*revoking) {}},
	{label: "Redis is full", begin: func(v *revoking) {
		measure(v.command("redis-cli", "-u", v.redisURL, "config", "set", "maxmemory", "1"))
	}},
	{label: "Redis hangs", begin: func(v *revoking) { check(v.redis.Process.Signal(syscall.SIGSTOP)) }},
	{label: "a task that ignores SIGTERM restarts", begin: func(v *revoking) {
		v.land("stubborn", `command: [sh, -c, 'trap "" TERM; echo deaf; exec sleep 1000']`)
		v.loop.awaitSync()
		await(func() bool { return v.prints("deaf", "logs", "stubborn") })
		v.land("stubborn", "command: [sleep, '1000']")
		await(func() bool { return v.actor("stubborn").Holds.Any() })
	}},
	{label: "300 tasks are being created", begin: func(v *revoking) {
		write(filepath.Join(v.fleet, "axsync.yaml"), "fleet: bench\ntasks: [{match: {name: many}, matrix: {count: 300}}]\n")
		v.land("many", "command: [sleep, '1000']")
		await(func() bool { return v.actor("many-0") != nil })
	}},
	{label: "another file is broken", begin: func(v *revoking) { v.land("other", "gateway: {name: nowhere}") }},
	{
		label: "the runner's image cannot be resolved",
		flags: func(r *rig) []string {
			return []string{"--substrate", "unix://" + r.socket(), "--runner-image", freeAddress() + "/runner:missing"}
		},
		begin: func(v *revoking) { v.land("new", "") },
	},
}

// revoking is a loop over one running task.
type revoking struct {
	*rig
	loop   *running
	client *substrate.Client
}

func revoke() {
	for _, t := range troubles {
		timeRevocation(newRig("namespaces"), t)
	}
	revokeOnAFullDisk()
}

// timeRevocation runs from the webhook, and so includes the fetch, until Substrate has the new policy.
func timeRevocation(r *rig, t trouble) {
	defer r.close()
	v := &revoking{rig: r, client: must(substrate.Dial(substrate.Config{Address: "unix://" + r.socket()}))}
	defer v.client.Close()
	write(filepath.Join(r.fleet, "axsync.yaml"), "fleet: bench\n")
	shape{}.writeGateways(r.fleet, hosts)
	r.writeTask("worker", "gateway: {name: agents}, command: [sleep, '1000']")
	r.initGit()
	r.run("apply", "--yes")
	var flags []string
	if t.flags != nil {
		flags = t.flags(r)
	}
	v.loop = r.startLoop(flags...)
	defer v.loop.kill()
	t.begin(v)

	shape{}.writeGateways(r.fleet, hosts[1:])
	r.commit("gateways.yaml")
	row("while "+t.label, "%8.1f ms", milliseconds(timed(func() {
		v.loop.hint()
		await(func() bool {
			return !slices.Contains(must(v.client.Policy(context.Background(), taskKey("worker"))).Rules.Targets(), hosts[0]+":443")
		})
	}).time))
}

func taskKey(name string) manifest.Key {
	return manifest.Key{Kind: manifest.KindTask, Atespace: "team-0", Name: name}
}

func (r *rig) writeTask(name, spec string) {
	write(filepath.Join(r.fleet, name+".yaml"),
		fmt.Sprintf("{apiVersion: ax.io/v1alpha1, kind: Task, metadata: {name: %s, atespace: team-0}, spec: {%s}}", name, spec))
}

// land commits a task, and tells the loop.
func (v *revoking) land(name, spec string) {
	v.writeTask(name, spec)
	v.commit(".")
	v.loop.hint()
}

func (v *revoking) actor(name string) *substrate.Actor {
	return must(v.client.Actor(context.Background(), taskKey(name)))
}

func (r *rig) prints(text string, args ...string) bool {
	output, _ := r.command(*binary, args...).Output()
	return strings.Contains(string(output), text)
}
