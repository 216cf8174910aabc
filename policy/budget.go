package policy

import (
	"fmt"
	"math"
	"strconv"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/axsync/axsync/manifest"
)

type usage struct{ tasks, cpuMillis, memoryBytes int64 }

// budgets checks the atespaces of the given tasks.
func (c *check) budgets(tasks []*manifest.Task) {
	if len(c.policy.Budgets) == 0 || len(tasks) == 0 || c.policy.Level(manifest.RuleBudgets) == manifest.LevelOff {
		return
	}
	used := map[string]*usage{}
	for _, task := range tasks {
		if used[task.Atespace] == nil {
			used[task.Atespace] = &usage{}
		}
	}
	for _, task := range c.fleet.Tasks.All() {
		if sum := used[task.Atespace]; sum != nil {
			if exempt, _ := c.exemption(manifest.RuleBudgets, task.Object); !exempt {
				sum.add(task)
			}
		}
	}
	for atespace, sum := range used {
		all := manifest.Object{Key: manifest.Key{Kind: manifest.KindTask, Atespace: atespace}}
		for _, budget := range c.policy.Budgets {
			if (manifest.Selector{Name: "*", Atespace: budget.Atespace}).Matches(all) {
				c.compare(all, budget, sum)
			}
		}
	}
}

func (u *usage) add(task *manifest.Task) {
	u.tasks++
	// A task that Git holds down has no worker.
	if !task.Suspend {
		u.cpuMillis += task.Launch.Limits.CPUMillis
		u.memoryBytes += min(task.Launch.Limits.MemoryBytes, math.MaxInt64-u.memoryBytes)
	}
}

func (c *check) compare(atespace manifest.Object, budget manifest.Budget, used *usage) {
	over := func(used int64, bound *int64, noun string, format func(int64) string) {
		if bound != nil && used > *bound {
			c.report(manifest.RuleBudgets, atespace, budget.Position,
				fmt.Sprintf("the atespace %s has %s %s, and its budget is %s", atespace.Atespace, format(used), noun, format(*bound)))
		}
	}
	over(used.tasks, budget.Tasks, "tasks", func(n int64) string { return strconv.FormatInt(n, 10) })
	over(used.cpuMillis, budget.CPUMillis, "CPU", func(n int64) string { return strconv.FormatFloat(float64(n)/1000, 'f', -1, 64) })
	over(used.memoryBytes, budget.MemoryBytes, "of memory", func(n int64) string { return resource.NewQuantity(n, resource.BinarySI).String() })
}
