package traffic

import (
	"cmp"
	"maps"
	"slices"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/substrate"
)

// lossesOf lists the entries that Git takes from a task which stays, and that traffic can use.
func lossesOf(step *plan.Step) (entries []egress.Entry) {
	if step.Move == nil || step.Actor == nil || step.Change == nil || step.Change.Cause != plan.Git ||
		step.Change.Action == plan.Retire || step.Change.Action == plan.Delete {
		return nil
	}
	for _, text := range step.Change.Egress.Removed {
		if entry := egress.ParseEntry(text); entry.Right.Kind != egress.Unrecorded && !entry.Right.IsBudget() {
			entries = append(entries, entry)
		}
	}
	return entries
}

// Losers lists the tasks whose traffic Losses needs, and says whether it needs their single requests.
func Losers(p *plan.Plan) (tasks []manifest.Key, withUses bool) {
	for _, step := range p.Steps {
		entries := lossesOf(step)
		if len(entries) > 0 {
			tasks = append(tasks, step.Key)
		}
		withUses = withUses || slices.ContainsFunc(entries, func(entry egress.Entry) bool { return entry.Right.Kind != egress.Reach })
	}
	return tasks, withUses
}

// Losses says how much each entry that a plan revokes was used, by Gateway and entry.
func (l Log) Losses(p *plan.Plan) []plan.Use {
	sums := map[[2]string]plan.Use{}
	for _, step := range p.Steps {
		for _, entry := range lossesOf(step) {
			var gateway string
			if name := step.Change.Egress.Gateway; name != "" {
				gateway = step.Atespace + "/" + name
			}
			key := [2]string{gateway, entry.String()}
			sum := sums[key]
			sum.Gateway, sum.Entry = key[0], key[1]
			sum.Add(l.useOf(step, entry))
			sums[key] = sum
		}
	}
	return slices.SortedFunc(maps.Values(sums), func(a, b plan.Use) int {
		return cmp.Or(cmp.Compare(a.Gateway, b.Gateway), cmp.Compare(a.Entry, b.Entry))
	})
}

func (l Log) useOf(step *plan.Step, lost egress.Entry) plan.Use {
	use := plan.Use{From: l.From, To: l.To, Incomplete: l.cut[step.Key]}
	for _, host := range l.byTask[step.Key] {
		if lost.Endpoint.Covers(egress.Endpoint{Host: host.Host, Port: host.Port}) {
			use.Add(l.cutFrom(host, lost.Right, step.Move.Egress))
		}
	}
	if l.isSilent(step.Key) {
		use.SilentTasks = 1
	}
	if use.Requests+use.Connections > 0 {
		use.Tasks = 1
	} else {
		// A task that is an hour old shows nothing about the days before.
		use.From = later(use.From, step.Actor.Created)
	}
	return use
}

// cutFrom counts the traffic to a host that had the right, and that after refuses.
func (l Log) cutFrom(host substrate.HostTraffic, right egress.Right, after egress.Policy) plan.Use {
	use := plan.Use{From: l.From, To: l.To}
	rule, stays := after.Match(host.Host, host.Port, host.TLS)
	switch {
	case right.Kind == egress.Reach && !stays:
		use.Requests, use.Connections, use.Last = host.Requests, host.Connections, host.Last
		// What began earlier and is still open is in no count.
		if use.Requests+use.Connections == 0 {
			use.Connections = 1
		}
	case right.Kind == egress.AnyBytes && !host.TLS && (host.Connections > 0 || host.Requests == 0):
		use.Connections, use.Last = max(host.Connections, 1), host.Last
	case (right.Kind == egress.ByPermit || right.Kind == egress.OtherRequests) && stays:
		var lost *egress.Requests
		if right.Kind == egress.ByPermit {
			lost = egress.NewRequests([]egress.Permit{right.Permit})
		}
		requests, isWhole := requestsTo(host, rule.Requests)
		use.Incomplete = !isWhole
		for _, request := range requests {
			if rule.Requests.Allows(request.Request) {
				continue
			}
			use.Incomplete = use.Incomplete || lost.IsInDoubt(request.Request)
			if lost.Allows(request.Request) && !request.Last.Before(l.From) {
				use.Requests += request.Count
				use.Last = later(use.Last, request.Last)
			}
		}
	}
	return use
}
