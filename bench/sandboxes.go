package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/sync"
)

const realTasks = 250

func sandboxes() { besideContainers(ownSandboxes()) }

// ownSandboxes returns the cost of the starts.
func ownSandboxes() cost {
	r := newRig("namespaces")
	defer r.close()
	fleet := func(suspend bool) {
		write(filepath.Join(r.fleet, "axsync.yaml"), fmt.Sprintf("fleet: bench\ntasks: [{match: {name: a}, matrix: {count: %d}}]\n", *starts))
		write(filepath.Join(r.fleet, "a.yaml"), fmt.Sprintf(
			"{apiVersion: ax.io/v1alpha1, kind: Task, metadata: {name: a}, spec: {command: [sleep, '1000'], suspend: %v}}", suspend))
	}
	fleet(false)
	started := r.run("apply", "--yes", "--wait")
	row(fmt.Sprintf("apply --wait, until %d sandboxes are Ready", *starts), "%8.3f s %6.0f a second", started.time.Seconds(), float64(*starts)/started.time.Seconds())
	r.run("get", "tasks")
	count, memory := r.runners()
	row("runners, and the proportional memory of each", "%8d   %6.1f MiB", count, memory/float64(count))

	ctx, key := context.Background(), manifest.Key{Kind: manifest.KindTask, Atespace: "default", Name: "a-0"}
	target := sync.Target{
		Substrate: must(substrate.Dial(substrate.Config{Address: "unix://" + r.socket()})),
		Router:    must(substrate.NewRouter(substrate.RouterConfig{Address: "unix://" + filepath.Join(r.home, "router.sock")})),
	}
	writer, actor := target.Substrate.Writer(func() error { return nil }), must(target.Substrate.Actor(ctx, key))
	row("one request, from suspended to Ready", "%8.1f ms", milliseconds(median(21, func() cost {
		must(writer.Suspend(ctx, actor))
		return timed(func() { await(func() bool { return must(target.Router.Status(ctx, key)).Stage == launch.Running }) })
	}).time))

	fleet(true)
	suspended := r.run("apply", "--yes")
	count, _ = r.runners()
	row("apply that suspends them, and the runners left", "%8.3f s %6d", suspended.time.Seconds(), count)
	return started
}

var proportionalSize = regexp.MustCompile(`(?m)^Pss: +(\d+) kB`)

// runners finds the runners whose sandbox has this rig's files mounted.
func (r *rig) runners() (count int, mebibytes float64) {
	for _, process := range must(filepath.Glob("/proc/[0-9]*")) {
		read := func(name string) string {
			content, _ := os.ReadFile(filepath.Join(process, name))
			return string(content)
		}
		if !strings.Contains(read("cmdline"), filepath.Base(launch.RunnerPath)) || !strings.Contains(read("mountinfo"), filepath.Base(r.dir)) {
			continue
		}
		count++
		if match := proportionalSize.FindStringSubmatch(read("smaps_rollup")); match != nil {
			mebibytes += must(strconv.ParseFloat(match[1], 64)) / 1024
		}
	}
	return count, mebibytes
}
