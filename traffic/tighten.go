package traffic

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate"
)

// Proposal is a Gateway that allows what its tasks did, and nothing that it does not allow today.
type Proposal struct {
	manifest.Key
	// Removed are the entries that it loses, as in a plan.
	Removed []string `json:"removed"`
	// Notes say what was kept for lack of knowledge. They hold no text of a task's choice but names of hosts.
	Notes []string `json:"notes"`
	// Manifests are YAML documents that stand for the Gateway with all its layers.
	Manifests string `json:"manifests"`
}

// Tighten has a Proposal for each Gateway that a task uses. A task that reached no host keeps
// its Gateway as it is, unless ignoreSilent is set.
func (l Log) Tighten(fleet *manifest.Fleet, ignoreSilent bool) ([]Proposal, error) {
	users := map[*manifest.Gateway][]*manifest.Task{}
	for _, task := range fleet.Tasks.All() {
		if gateway := fleet.GatewayOf(task); gateway != nil {
			users[gateway] = append(users[gateway], task)
		}
	}
	var proposals []Proposal
	for _, gateway := range slices.SortedFunc(maps.Keys(users), func(a, b *manifest.Gateway) int { return a.Compare(b.Key) }) {
		t := tightening{Log: l, fleet: fleet, gateway: gateway, tasks: users[gateway], notes: []string{}}
		next := t.propose(ignoreSilent)
		manifests, err := next.manifests(gateway)
		if err != nil {
			return nil, err
		}
		proposals = append(proposals, Proposal{gateway.Key, egress.Compare(gateway.Egress, next.policy).Removed, t.notes, manifests})
	}
	return proposals, nil
}

// tightening works on one Gateway.
type tightening struct {
	Log
	fleet   *manifest.Fleet
	gateway *manifest.Gateway
	tasks   []*manifest.Task
	notes   []string
}

// draft is a Gateway's rules, with the targets of those whose protocol follows from their port.
type draft struct {
	policy  egress.Policy
	guessed map[string]bool
}

func (t *tightening) note(format string, values ...any) {
	t.notes = append(t.notes, fmt.Sprintf(format, values...))
}

func (t *tightening) unchanged(reason string) draft {
	t.notes = []string{"Left as it is: " + reason}
	today := draft{t.gateway.Egress, map[string]bool{}}
	for _, rule := range today.policy {
		today.guessed[rule.Target()] = t.gateway.IsGuessed(rule)
	}
	return today
}

func (t *tightening) propose(ignoreSilent bool) draft {
	if cut := t.namesOf(func(task manifest.Key) bool { return t.cut[task] }); cut != "" {
		return t.unchanged(cut + " reached more hosts than the log keeps.")
	}
	if silent := t.namesOf(t.isSilent); silent != "" && !ignoreSilent {
		return t.unchanged(silent + " reached no host, and may not have run. If that is all they need, give --ignore-silent.")
	} else if silent != "" {
		t.note("%s reached no host, and may not have run.", silent)
	}
	flows := t.flows()
	next, whole := t.narrowHosts(flows)
	narrowed := map[string]*egress.Requests{}
	for _, host := range slices.Sorted(maps.Keys(flows)) {
		if rules := t.narrowRequests(host, flows[host], next.policy, whole); rules != nil {
			narrowed[host] = rules
		}
	}
	next.policy, _ = next.policy.Restrict(slices.Collect(maps.Keys(narrowed)), func(rule *egress.Rule) { rule.Requests = narrowed[rule.Host] })
	if len(next.policy.Groups()) > egress.MaxGroups || egress.Compare(t.gateway.Egress, next.policy).Grants() {
		return t.unchanged("no narrower Gateway can say what its tasks did.")
	}
	return next
}

// namesOf gives "2 tasks (a, b)", or nothing for none.
func (t *tightening) namesOf(isChosen func(manifest.Key) bool) string {
	const maxNamed = 5
	var names []string
	for _, task := range t.tasks {
		if isChosen(task.Key) {
			names = append(names, task.Name)
		}
	}
	if names == nil {
		return ""
	}
	slices.Sort(names)
	count := display.Count(len(names), "task")
	if len(names) > maxNamed {
		names = append(names[:maxNamed], "...")
	}
	return count + " (" + strings.Join(names, ", ") + ")"
}

// flow is traffic that a task may still send: what it sent, or what its manifests call for.
type flow struct {
	substrate.HostTraffic
	isSeen bool
}

// flows lists them by host. Set-up may have been long ago, and is needed again for a new task.
func (t *tightening) flows() map[string][]flow {
	flows := map[string][]flow{}
	for _, task := range t.tasks {
		add := func(f flow) {
			if _, isAllowed := task.Egress.Match(f.Host, f.Port, f.TLS); isAllowed {
				flows[f.Host] = append(flows[f.Host], f)
			}
		}
		for _, host := range t.byTask[task.Key] {
			add(flow{host, true})
		}
		for _, need := range t.fleet.Needs(task) {
			add(flow{HostTraffic: substrate.HostTraffic{Host: need.Host, Port: need.Port, TLS: need.Protocol.IsTLS()}})
		}
	}
	return flows
}

// requestsOfSetUp lists what the tasks' Workspaces ask of a host.
func (t *tightening) requestsOfSetUp(host string) (requests []egress.Request) {
	for _, task := range t.tasks {
		for _, binding := range task.Launch.Workspaces {
			for _, need := range manifest.NeededRequests(binding.Workspace) {
				if need.Host == host && need.Unclear == nil {
					requests = append(requests, need.Request)
				}
			}
		}
	}
	return requests
}

// narrowRequests returns nil where the host's rules stay as they are.
func (t *tightening) narrowRequests(host string, flows []flow, next, whole egress.Policy) *egress.Requests {
	var today *egress.Requests
	for _, rule := range next.At(host) {
		if rule.Protocol == egress.TCP {
			return nil
		}
		today = rule.Requests
	}
	// Only a host whose requests the gateway has read can get rules.
	if today == nil && whole.Names(host) || !slices.ContainsFunc(flows, func(f flow) bool { return f.Requests > 0 }) {
		return nil
	}
	seen := map[string]egress.Request{}
	for _, f := range flows {
		requests, isWhole := requestsTo(f.HostTraffic, today)
		if !isWhole {
			t.note("%s: its request rules stay as they are, since the log does not show all that was asked of it. If it was passed on unread before, give --since a later time.", host)
			return nil
		}
		for _, request := range requests {
			seen[request.String()] = request.Request
		}
	}
	for _, request := range t.requestsOfSetUp(host) {
		seen[request.String()] = request
	}
	maps.DeleteFunc(seen, func(_ string, request egress.Request) bool { return !today.Allows(request) })
	rules := rulesFor(seen, today)
	if rules == nil {
		t.note("%s: its request rules stay as they are, since no others can say what was asked of it.", host)
	}
	return rules
}
