package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

var (
	idleTasks    = flag.Int("idle-tasks", realTasks, "the number of sleeping tasks")
	idleSettings = flag.String("idle-settings", "", "task settings for them, such as 'idleSuspend: 1h'")
	// Two minutes hold each period once: a sweep, a runner's rest and Go's forced collection.
	idleTime = flag.Duration("idle-time", 2*time.Minute, "for how long they are measured")
)

// idle measures what sleeping tasks cost under a loop that has its default intervals.
func idle() {
	r := newRig("namespaces")
	defer r.close()
	write(filepath.Join(r.fleet, "axsync.yaml"), fmt.Sprintf(
		"fleet: bench\ndefaults: {%s}\ntasks: [{match: {name: a}, matrix: {count: %d}}]\n", *idleSettings, *idleTasks))
	write(filepath.Join(r.fleet, "a.yaml"), "{apiVersion: ax.io/v1alpha1, kind: Task, metadata: {name: a}, spec: {command: [sleep, '10000']}}")
	r.initGit()
	r.run("apply", "--yes", "--wait")
	l := r.startLoop("--interval", "10s", "--drift-interval", "1m")
	defer l.kill()
	go l.discardLog()
	time.Sleep(15 * time.Second)

	runtime := r.runtimePID()
	parts := []struct {
		name string
		pids []int
	}{
		{"the loop", withDescendants(l.command.Process.Pid)}, {"the runtime", []int{runtime}},
		{"the sandboxes", withDescendants(runtime)[1:]}, {"Redis", []int{r.redis.Process.Pid}},
	}
	used := make([]time.Duration, len(parts))
	for i, part := range parts {
		used[i] = -cpuTime(part.pids)
	}
	began, machine := time.Now(), -machineTime()
	time.Sleep(*idleTime)
	machine += machineTime()
	took := time.Since(began)
	var total time.Duration
	for i, part := range parts {
		used[i] += cpuTime(part.pids)
		total += used[i]
	}
	row(fmt.Sprintf("%d sleeping tasks under a loop", *idleTasks), "%8.2f %% of a core", 100*ratio(total, took))
	for i, part := range parts {
		row("  "+part.name, "%8.2f %% %6d processes", 100*ratio(used[i], took), len(part.pids))
	}
	row("  the whole machine", "%8.2f %%", 100*ratio(machine, took))
}

// runtimePID finds the first process that has the runtime's database open.
func (r *rig) runtimePID() int {
	for _, process := range must(procfs.AllProcs()) {
		files, _ := process.FileDescriptorTargets() // It may be another user's.
		if slices.Contains(files, filepath.Join(r.home, "runtime.db")) {
			return process.PID
		}
	}
	panic("no runtime runs")
}

func withDescendants(root int) []int {
	children := map[int][]int{}
	for _, process := range must(procfs.AllProcs()) {
		if stat, err := process.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], process.PID)
		}
	}
	pids := []int{root}
	for i := 0; i < len(pids); i++ {
		pids = append(pids, children[pids[i]]...)
	}
	return pids
}

// cpuTime sums the scheduler's count for each thread, since ticks of 10 ms would miss short
// wakes. It adds the children that have ended.
func cpuTime(pids []int) (total time.Duration) {
	for _, pid := range pids {
		for _, path := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))) {
			text, _ := os.ReadFile(path) // The thread may have ended.
			nanoseconds, _, _ := strings.Cut(string(text), " ")
			ran, _ := time.ParseDuration(nanoseconds + "ns")
			total += ran
		}
		if process, err := procfs.NewProc(pid); err == nil {
			stat, _ := process.Stat()
			total += time.Duration(stat.CUTime+stat.CSTime) * 10 * time.Millisecond
		}
	}
	return total
}

func machineTime() time.Duration {
	cpu := must(must(procfs.NewDefaultFS()).Stat()).CPUTotal
	return time.Duration((cpu.User + cpu.Nice + cpu.System + cpu.IRQ + cpu.SoftIRQ) * float64(time.Second))
}
