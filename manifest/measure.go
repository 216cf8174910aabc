package manifest

import (
	"fmt"
	"runtime"
	"sync"

	"github.com/axsync/axsync/launch"
)

// measure hashes the launch specs of tasks that were resolved, on every core, and fails those that are too large.
func (g *graph) measure(nodes []*node) {
	sizes := make([]int, len(nodes))
	cores := min(runtime.GOMAXPROCS(0), len(nodes))
	var workers sync.WaitGroup
	for core := range cores {
		workers.Go(func() {
			for i := core; i < len(nodes); i += cores {
				task := nodes[i].task
				task.LaunchHash, sizes[i] = task.Launch.Measure()
			}
		})
	}
	workers.Wait()
	for i, n := range nodes {
		if sizes[i] > launch.MaxSpecBytes {
			n.fail(errorAt(n.task.Position, fmt.Sprintf("%s with its Workspaces takes %d KiB, and a template carries at most %d KiB",
				n.key, (sizes[i]+1023)>>10, launch.MaxSpecBytes>>10), "move large files to a Git repository or the image"))
			g.invalid.add(n)
		}
	}
}
