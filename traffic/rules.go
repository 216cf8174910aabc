package traffic

import (
	"time"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
)

// UseByTarget says how much tasks that hold one policy have used each of its targets. Traffic
// counts for the rule that decides it. Created is when the oldest of the tasks was made.
func (l Log) UseByTarget(policy egress.Policy, tasks []manifest.Key, created time.Time) map[string]plan.Use {
	base := plan.Use{From: later(l.From, created), To: l.To}
	sums, lastUser := map[string]plan.Use{}, map[string]manifest.Key{}
	for _, task := range tasks {
		base.Incomplete = base.Incomplete || l.cut[task]
		if l.isSilent(task) {
			base.SilentTasks++
		}
		for _, host := range l.byTask[task] {
			rule, isReached := policy.Match(host.Host, host.Port, host.TLS)
			if !isReached {
				continue
			}
			target, use := rule.Target(), l.cutFrom(host, egress.Right{}, nil)
			if lastUser[target] != task {
				lastUser[target], use.Tasks = task, 1
			}
			sum := sums[target]
			sum.Add(use)
			sums[target] = sum
		}
	}
	for _, rule := range policy {
		sum, isUsed := sums[rule.Target()]
		if !isUsed {
			sum = base
		}
		sum.Incomplete = base.Incomplete
		sums[rule.Target()] = sum
	}
	return sums
}
