package manifest

import (
	"slices"

	"github.com/axsync/axsync/egress"
)

// Place is a line of a file, with the object that it speaks of.
type Place struct {
	Key
	Position
}

// Origin is a line that allows a rule, or that removes one.
type Origin struct {
	Place
	// Implied says that no Gateway lists the host: the line names it for a task that has none.
	Implied bool `json:"implied,omitempty"`
	// Through has the lines of extends that hand it on, ending with the Gateway that was asked about.
	Through []Place `json:"through,omitempty"`
}

// Origins returns the lines that allow one rule of t.Egress: a Gateway's host, or else a Git
// remote, an MCP endpoint or the Model. A Model whose key the rule carries is always among them.
func (f *Fleet) Origins(t *Task, rule egress.Rule) []Origin {
	var origins []Origin
	implied := t.Gateway == ""
	for _, key := range t.Uses() {
		if workspace := f.Workspaces.Get(key); workspace != nil && implied {
			for _, need := range workspace.needs {
				if targetOf(need.Rule) == targetOf(rule) {
					origins = append(origins, Origin{Place: Place{key, need.at}, Implied: true})
				}
			}
		}
		if gateway := f.Gateways.Get(key); gateway != nil {
			origins = append(origins, gateway.Origins(rule)...)
		}
		if model := f.Models.Get(key); model != nil && model.api != nil && targetOf(model.api.Rule) == targetOf(rule) {
			if implied || rule.Headers != nil && slices.EqualFunc(rule.Headers, model.api.Headers, egress.Header.Equal) {
				origins = append(origins, Origin{Place: Place{key, model.api.at}, Implied: implied})
			}
		}
	}
	return origins
}

// Needs lists the hosts that a task's own manifests name: Git remotes, MCP endpoints and the Model's API.
func (f *Fleet) Needs(t *Task) (needs []egress.Rule) {
	for _, key := range t.Uses() {
		for _, need := range orZero(f.Workspaces.Get(key)).needs {
			needs = append(needs, need.Rule)
		}
		if model := f.Models.Get(key); model != nil && model.api != nil {
			needs = append(needs, model.api.Rule)
		}
	}
	return needs
}

// IsGuessed reports whether a rule of g.Egress has its protocol from its port, as in an allowlist.
func (g *Gateway) IsGuessed(rule egress.Rule) bool { return g.guessed.has(targetOf(rule)) }

// Origins returns the lines that list a rule, or else those of the wildcard that covers it.
func (g *Gateway) Origins(rule egress.Rule) []Origin {
	if origins := g.origins[targetOf(rule)]; origins != nil {
		return origins
	}
	for _, tls := range []bool{rule.Protocol.IsTLS(), !rule.Protocol.IsTLS()} {
		if wider, found := g.Egress.Match(rule.Host, rule.Port, tls); found {
			return g.origins[targetOf(wider)]
		}
	}
	return nil
}

// Line returns where a rule of g.Egress is first written.
func (g *Gateway) Line(rule egress.Rule) Position {
	if origins := g.origins[targetOf(rule)]; origins != nil {
		return origins[0].Position
	}
	return g.Position
}

// Removal returns the line of remove that took a host and port from the Gateway or from a base, if one did.
func (g *Gateway) Removal(host string, port int) (Origin, bool) {
	for _, pattern := range egress.PatternsCovering(host) {
		for _, candidate := range [...]int{port, egress.AnyPort} {
			if origin, found := g.removals[target{pattern, candidate}]; found {
				return origin, true
			}
		}
	}
	return Origin{}, false
}

// Trace finds, by target, the lines that make a change which leads to g.Egress.
func (g *Gateway) Trace(change egress.Change) map[string][]Origin {
	origins := map[string][]Origin{}
	for _, text := range change.Added {
		origins[text] = g.OriginsOf(text)
	}
	for _, text := range change.Removed {
		at := egress.EndpointOf(text)
		if removal, isRemoved := g.Removal(at.Host, at.Port); isRemoved {
			origins[text] = []Origin{removal}
		}
	}
	return origins
}

// RightLine returns the line of requests that gives a right at a host, or takes other requests from it.
func (g *Gateway) RightLine(entry egress.Entry) (Origin, bool) {
	rules := g.requests[entry.Endpoint.Host]
	at, isFound := rules.lines[entry.Right.Permit.String()]
	if entry.Right.Kind == egress.OtherRequests && rules.Requests != nil {
		at, isFound = rules.at, true
	}
	return Origin{Place: Place{g.Key, at}}, isFound
}

// LayerFiles lists, sorted, the files of the Settings documents and base Gateways that have a say in a task.
func (f *Fleet) LayerFiles(t *Task) []string {
	return distinct(slices.Concat(t.layerFiles, orZero(f.GatewayOf(t)).layerFiles))
}

// OriginsOf returns the lines by which a task or a Gateway reaches a target, such as "example.com:443".
func (f *Fleet) OriginsOf(key Key, target string) (origins []Origin) {
	if gateway := f.Gateways.Get(key); gateway != nil {
		return gateway.OriginsOf(target)
	}
	if task := f.Tasks.Get(key); task != nil {
		if gateway := f.GatewayOf(task); gateway != nil {
			if line, isFound := gateway.RightLine(egress.ParseEntry(target)); isFound {
				return []Origin{line}
			}
		}
		for _, rule := range rulesFor(task.Egress, target) {
			origins = append(origins, f.Origins(task, rule)...)
		}
	}
	return origins
}

// OriginsOf returns the lines by which the Gateway allows a target.
func (g *Gateway) OriginsOf(target string) (origins []Origin) {
	if line, isFound := g.RightLine(egress.ParseEntry(target)); isFound {
		return []Origin{line}
	}
	for _, rule := range rulesFor(g.Egress, target) {
		origins = append(origins, g.Origins(rule)...)
	}
	return origins
}

func rulesFor(policy egress.Policy, target string) []egress.Rule {
	endpoint := egress.EndpointOf(target)
	return policy.Reaching(endpoint.Host, endpoint.Port)
}
