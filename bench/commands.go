package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/axsync/axsync/state"
)

// tally has the CPU time of each piece of work, at each size.
type tally struct {
	labels []string
	times  map[string][]time.Duration
	// scene opens the labels of a fleet that has a shape of its own.
	scene string
}

// account counts the CPU time that some servers and do's own process take for it.
func (l *tally) account(label string, servers []int, do func() time.Duration) {
	label = l.scene + label
	used := -cpuTime(servers)
	used += do()
	used += cpuTime(servers)
	if l.times[label] == nil {
		l.labels = append(l.labels, label)
	}
	l.times[label] = append(l.times[label], used)
}

// run takes a command's words and the exit code that it must give.
func (l *tally) run(r *rig, words string, code int) {
	servers := append(withDescendants(r.runtimePID()), r.redis.Process.Pid)
	l.account(words, servers, func() time.Duration {
		command := r.command(*binary, strings.Fields(words)...)
		var errors bytes.Buffer
		command.Stderr = &errors
		if err := command.Run(); command.ProcessState.ExitCode() != code {
			panic(fmt.Sprintf("%s: %v\n%s", command, err, &errors))
		}
		return command.ProcessState.UserTime() + command.ProcessState.SystemTime()
	})
}

// commands gives the CPU time of each command and page at a size, and at ten times that.
func commands() {
	l := &tally{times: map[string][]time.Duration{}}
	for _, size := range []int{*tasks / 10, *tasks} {
		fleetCommands(l, size)
		approvalCommands(l, size)
		historyCommands(l, size)
		trafficCommands(l, size)
		resultCommands(l, size)
	}
	for _, label := range l.labels {
		small, large := l.times[label][0], l.times[label][1]
		row(label, "%8.0f ms %8.0f ms %6.1fx", milliseconds(small), milliseconds(large), ratio(large, small))
	}
}

const layeredConfig = `fleet: bench
defaults: {checkpoint: 24h}
gateways: [{match: {name: agents}, add: [extra.example.com]}]
policy:
  rules: [{name: review, for: Change, requireApproval: '"new.example.com:443" in change.egress.added'}]
`

// writeLayered gives each atespace of a hundred tasks a Settings document, with an entry for each.
func writeLayered(dir string, s shape, config string) {
	s.write(dir)
	write(filepath.Join(dir, "axsync.yaml"), config)
	entries := map[string]string{}
	for i, a := range s.agents() {
		write(filepath.Join(dir, a.path(i)), strings.Replace(a.manifest(false), "spec:", "  labels: {tier: all}\nspec:", 1))
		entries[a.atespace] += fmt.Sprintf("    - {match: {name: %s}, timeLimit: 8h}\n", a.name)
	}
	for atespace, text := range entries {
		write(filepath.Join(dir, "settings", atespace+".yaml"),
			fmt.Sprintf("apiVersion: axsync.io/v1\nkind: Settings\nmetadata: {atespace: %s}\nspec:\n  tasks:\n%s", atespace, text))
	}
}

func fleetCommands(l *tally, size int) {
	r, s := newRig("simulated"), shape{tasks: size, atespaces: size / 100}
	defer r.close()
	l.scene = ""
	writeLayered(r.fleet, s, layeredConfig)
	r.initGit()
	succeed := func(commands ...string) {
		for _, words := range commands {
			l.run(r, words, 0)
		}
	}
	const one = "team-0/agent-000000"
	succeed("validate", "apply --yes --wait", "why "+one+" pypi.org", "get tasks", "get gateways", "describe task "+one,
		"logs "+one, "rerun --yes "+one, "runs "+one, "quarantine "+one, "release "+one,
		"quarantine -l tier=all", "release -l tier=all", "rerun --yes -l tier=all", "block pypi.org", "orders", "unblock pypi.org")
	r.run("apply", "--yes")

	s.writeGateways(r.fleet, append([]string{"new.example.com"}, hosts...))
	r.commit(".")
	l.run(r, "apply --yes", 3)
	succeed("approve --list")
	approveAll(l, r)
	r.run("apply", "--yes")
	succeed("rollback --yes HEAD~1", "rollback --end")
	_ = r.command(*binary, "apply", "--yes").Run() // The grant may need its approval again.
	succeed("history", "history --host pypi.org", "history --task "+one, "history --since 1d")

	s.writeGateways(r.fleet, hosts)
	r.commit(".")
	pages(l, r, "", "?again", "tasks", "tasks?q=agent-0001", "task?name="+one, "reach", "reach?host=pypi.org", "history", "commit?id=HEAD", "metrics")
	write(filepath.Join(r.fleet, "axsync.yaml"), layeredConfig+
		"environments:\n  staging: {}\n  prod: {tasks: [{match: {labels: {tier: all}}, checkpoint: 12h}]}\n")
	succeed("validate --env prod", "adopt --yes --env prod --from bench", "destroy --yes --env prod")
}

// approvalCommands edits each task in a way of its own, so that each needs its own approval.
func approvalCommands(l *tally, size int) {
	r, s := newRig("simulated"), shape{tasks: size, oneFile: true}
	defer r.close()
	l.scene = "an approval each: "
	s.write(r.fleet)
	write(filepath.Join(r.fleet, "axsync.yaml"), "fleet: bench\npolicy: {rules: [{name: review, for: Change, requireApproval: change.running}]}\n")
	r.initGit()
	r.run("apply", "--yes")
	all := filepath.Join(r.fleet, "all.yaml")
	write(all, strings.ReplaceAll(string(must(os.ReadFile(all))), "--job, w", "--job, x"))
	r.commit(".")
	l.run(r, "apply --yes", 3)
	l.run(r, "approve --list", 0)
	pages(l, r, "", "tasks", "commit?id=HEAD")
	approveAll(l, r)
}

// historyCommands gives a small fleet as many entries in its history as others have tasks.
func historyCommands(l *tally, size int) {
	r, ctx := newRig("simulated"), context.Background()
	defer r.close()
	l.scene = "a long history: "
	shape{tasks: 10}.write(r.fleet)
	r.initGit()
	r.run("apply", "--yes")
	store := must(state.Redis{URL: r.redisURL}.Open(ctx))
	defer store.Close()
	entry, lease := must(store.History(ctx, "bench", 1))[0], must(store.Acquire(ctx, "bench", "bench"))
	for range size {
		entry.Time = time.Now()
		check(lease.Write(ctx, state.Batch{Apply: &entry}))
	}
	check(lease.Release(ctx))
	for _, words := range []string{
		"history", "history --host pypi.org", "history --task agent-000000", "history --since 1d", "describe task agent-000000", "why agent-000000 pypi.org",
	} {
		l.run(r, words, 0)
	}
	pages(l, r, "", "history", "task?name=team-0/agent-000000", "commit?id=HEAD")
}

func approveAll(l *tally, r *rig) {
	listed := string(must(r.command(*binary, "approve", "--list").CombinedOutput()))
	ids := approvalID.FindAllString(listed, -1)
	l.account("approve ID...", []int{r.runtimePID(), r.redis.Process.Pid}, func() time.Duration {
		command := r.command(*binary, append([]string{"approve"}, ids...)...)
		measure(command)
		return command.ProcessState.UserTime() + command.ProcessState.SystemTime()
	})
}

var approvalID = regexp.MustCompile(`\b[a-z2-7]{16}\b`)

// pages counts the loop alone, with all that it does meanwhile. The first request reads the fleet.
func pages(l *tally, r *rig, paths ...string) {
	loop := r.startLoop()
	defer loop.kill()
	go loop.discardLog()
	head := strings.TrimSpace(string(must(r.command("git", "rev-parse", "HEAD").Output())))
	for _, path := range paths {
		l.account("GET /"+path, []int{loop.command.Process.Pid}, func() time.Duration {
			response, err := http.Get("http://bench:" + webToken + "@" + loop.address + "/" + strings.Replace(path, "HEAD", head, 1))
			check(err)
			defer response.Body.Close()
			must(io.Copy(io.Discard, response.Body))
			if response.StatusCode != http.StatusOK {
				panic("/" + path + " gave " + response.Status)
			}
			return 0
		})
	}
}

// resultCommands reads from one real task, whose files, lines and output grow with size.
func resultCommands(l *tally, size int) {
	r := newRig("namespaces")
	defer r.close()
	l.scene = "a real task: "
	r.writeTask("maker", fmt.Sprintf(
		`command: [sh, -c, 'mkdir out; for i in $(seq %d); do echo $i >out/$i; done; seq %d0; seq %[1]d >$AX_OUTPUT_FILE; sleep 1000']`, size, size))
	r.run("apply", "--yes", "--wait")
	await(func() bool {
		last, _ := r.command(*binary, "logs", "maker", "--tail", "1").Output()
		return string(last) == fmt.Sprintf("%d0\n", size)
	})
	for _, words := range []string{"logs maker", "logs maker --timestamps", "logs maker --tail 10", "output maker", "cp maker:out ../out"} {
		l.run(r, words, 0)
	}
}
