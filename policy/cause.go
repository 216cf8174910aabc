package policy

import (
	"slices"
	"sort"

	"cel.dev/cel-go/common/types"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
)

// grants lets a rule be asked about an object with only some of the hosts that it has or gains.
type grants struct {
	count int
	// first describes the object with its first n grants.
	first func(n int) *record
	// origins are the lines of one.
	origins func(i int) []manifest.Origin
}

// causeOf is the line of the host that makes an object break a rule, or else the object's own.
func (p *program) causeOf(s *subject) manifest.Position {
	g := grantsOf(s.record.fleet, s.record.source)
	breaks := func(n int) bool {
		result, _, err := p.Eval(&subject{record: g.first(n)})
		return err == nil && result == types.True
	}
	if g.count == 0 || breaks(0) {
		return s.object.Position
	}
	i := sort.Search(g.count-1, func(i int) bool { return breaks(i + 1) })
	if origins := g.origins(i); len(origins) > 0 {
		return origins[0].Position
	}
	return s.object.Position
}

func grantsOf(fleet *manifest.Fleet, source any) grants {
	switch source := source.(type) {
	case task:
		return grants{
			len(source.Egress),
			func(n int) *record { return taskWith(fleet, source, source.Egress[:n]) },
			func(i int) []manifest.Origin { return fleet.Origins(source, source.Egress[i]) },
		}
	case gateway:
		return grants{
			len(source.Egress),
			func(n int) *record { return gatewayWith(fleet, source, source.Egress[:n]) },
			func(i int) []manifest.Origin { return source.Origins(source.Egress[i]) },
		}
	case change:
		// A task that is new has all its hosts for that reason.
		if source.Kind != manifest.KindTask || source.Action == plan.Update || source.Action == plan.Restart {
			return gainsOf(fleet, source)
		}
	}
	return grants{}
}

func gatewayWith(fleet *manifest.Fleet, g gateway, policy egress.Policy) *record {
	narrower := *g
	narrower.Egress = policy
	return gatewaySchema.of(fleet, &narrower)
}

func taskWith(fleet *manifest.Fleet, t task, policy egress.Policy) *record {
	narrower := *t
	narrower.Egress = policy
	described := taskSchema.of(fleet, &narrower)
	if used := fleet.GatewayOf(t); used != nil {
		described.values[described.index("gateway")] = gatewayWith(fleet, used, policy)
	}
	return described
}

func gainsOf(fleet *manifest.Fleet, c change) grants {
	hosts, credentials := c.Egress.Added, c.Egress.CredentialsAdded
	targets := slices.Concat(hosts, mapped(credentials, func(credential egress.Credential) string { return credential.Target }))
	first := func(n int) *record {
		smaller := *c.Change
		smaller.Egress.Added, smaller.Egress.CredentialsAdded = hosts[:min(n, len(hosts))], credentials[:max(0, n-len(hosts))]
		return changeSchema.of(fleet, change{&smaller, c.author})
	}
	return grants{len(targets), first, func(i int) []manifest.Origin { return fleet.OriginsOf(c.Key, targets[i]) }}
}
