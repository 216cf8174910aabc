package manifest

import (
	"cmp"
	"strings"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/launch"
)

// resolver follows references during one pass over the stale nodes.
type resolver struct {
	graph    *graph
	config   *config
	warnings []Diagnostic
	// reaches holds each combination's policy, and policies each distinct policy by digest.
	reaches  map[combination]reach
	policies map[string]egress.Policy
	// chosen is for the task at hand, and unmeasured has the tasks that lack their LaunchHash.
	chosen     choices
	unmeasured []*node
}

// combination names everything that decides a task's policy.
type combination struct {
	gateway     *Gateway
	model       *Model
	modelNeeded bool
	atespace    string
	workspaces  string
	tokens      string
	meter       egress.Meter
}

// parts is what a task refers to.
type parts struct {
	workspaces []*Workspace
	gateway    *Gateway
	model      *Model
	// tokens are the rules that would carry its Git tokens.
	tokens []egress.Rule
	meter  egress.Meter
	// modelNeeded is false for a task with its own command, whose Model is merely its atespace's only one.
	modelNeeded bool
	sensitive   bool
	// incomplete says that something is missing or broken, which has its own error.
	incomplete bool
}

func newResolver(g *graph, c *config) *resolver {
	return &resolver{graph: g, config: c, reaches: map[combination]reach{}, policies: map[string]egress.Policy{}}
}

func (r *resolver) resolve(n *node, doc *document) {
	switch {
	case doc.task != nil:
		n.task = r.task(n, doc)
	case doc.gateway != nil:
		n.gateway = r.gateway(n, doc)
	case doc.layer != nil:
		r.warnings = append(r.warnings, doc.layer.outranked(r.config.defaults)...)
	case doc.workspace != nil:
		r.follow(n, KindGateway, doc.workspace.setupGateway, &parts{})
	}
}

// follow returns the document that a reference names, or an empty one. A Gateway has its layers.
func (r *resolver) follow(n *node, kind Kind, ref reference, p *parts) document {
	if ref.name == "" {
		return document{}
	}
	key := Key{kind, n.key.Atespace, ref.name}
	used := r.graph.use(n, key)
	doc := used.document()
	if doc == nil {
		message := key.String() + " does not exist"
		if ref.hidden {
			message = modelVariable + " names no Model of the atespace " + key.Atespace
		}
		n.problems = append(n.problems, problem{Diagnostic: errorAt(ref.at, message, "define it in the same atespace, or correct the name"), missing: key})
		p.incomplete = true
		return document{}
	}
	p.incomplete = p.incomplete || used.isBroken()
	p.sensitive = p.sensitive || doc.sensitive
	found := *doc
	found.gateway = used.gateway
	return found
}

func (r *resolver) parts(n *node, doc *document, chosen *choices) parts {
	p := parts{sensitive: doc.sensitive, incomplete: doc.broken, tokens: chosen.tokenRules(), meter: chosen.meter()}
	for _, b := range doc.task.bindings {
		p.workspaces = append(p.workspaces, r.follow(n, KindWorkspace, b.workspace, &p).workspace)
	}
	p.gateway = r.follow(n, KindGateway, doc.task.gateway.or(chosen.gatewayName), &p).gateway
	model := doc.task.model.or(chosen.modelName)
	p.modelNeeded = model.name != "" || doc.task.launch.Goal != "" && len(doc.task.launch.Command) == 0
	if model.name == "" {
		group := Key{Kind: KindModel, Atespace: n.key.Atespace}
		r.graph.use(n, group)
		if models := r.graph.members[group]; len(models) == 1 {
			for only := range models {
				model.name = only.key.Name
			}
		}
	}
	p.model = r.follow(n, KindModel, model, &p).model
	return p
}

// task returns nil if it cannot be built, in which case there is an error somewhere.
func (r *resolver) task(n *node, doc *document) *Task {
	spec := doc.task
	chosen := &r.chosen
	*chosen = choices{Task: Task{Object: doc.Object, Launch: spec.launch, OwnHash: spec.ownHash, Suspend: spec.suspend}}
	r.graph.layers.choose(chosen)
	p := r.parts(n, doc, chosen)
	waitsFor := orZero(r.graph.dependencies.assign(n, chosen.dependsOn))
	if p.incomplete {
		n.meets = chosen.budgets
		return nil
	}
	task := &chosen.Task
	// As in AX, a profile is taken whole.
	profile := spec.profile
	for i, b := range spec.bindings {
		if i == 0 {
			profile = cmp.Or(profile, p.workspaces[i].profile)
		}
		task.Launch.Workspaces = append(task.Launch.Workspaces, launch.Binding{Path: b.path, Goal: b.goal, Workspace: p.workspaces[i].Setup})
	}
	task.Launch.Image, task.Launch.Limits = cmp.Or(profile.image, task.Launch.Image), profile.limitsOrDefault()
	task.Launch.Sensitive, task.DependsOn, task.DependsOnHash = p.sensitive, waitsFor.list, waitsFor.hash
	if p.model != nil {
		task.Launch.Model = p.model.Launch
	}
	chosen.settle()
	if p.gateway != nil {
		task.Gateway, task.gateway = p.gateway.Name, p.gateway
	}
	if task.Launch.OwnRunner {
		checkOwnRunner(n, task, chosen.runnerAt)
	}
	reach := r.reach(n.key.Atespace, p)
	if task.Egress = reach.policy; reach.problem != "" {
		n.fail(errorAt(doc.Position, n.key.String()+" "+reach.problem, ""))
	}
	firstAboutHosts := len(chosen.problems)
	chosen.checkTokens()
	n.meets = chosen.checkMeter()
	// A revocation that leaves a budget or a token with no host must not wait for that to be tidied up.
	for i, found := range chosen.problems {
		n.problems = append(n.problems, problem{Diagnostic: found, leavesReach: i >= firstAboutHosts})
	}
	r.unmeasured = append(r.unmeasured, n)
	return new(*task)
}

func checkOwnRunner(n *node, task *Task, setting Position) {
	if task.Launch.Image == "" {
		n.fail(errorAt(task.Position, n.key.String()+" has no image, and "+setting.location()+" asks for the image's runner",
			"give it an image, or runner: "+ourRunner))
	}
	// A hash stands in for the run's name, which is not known yet.
	if err := (launch.Assignment{Run: task.OwnHash, OwnHash: task.OwnHash, Spec: task.Launch}).CheckOwnRunner(); err != nil {
		n.fail(errorAt(task.Position, n.key.String()+": "+err.Error(), "runner: "+ourRunner+" has no such limit"))
	}
}

// reach builds a policy once for all the tasks that have the same parts.
func (r *resolver) reach(atespace string, p parts) reach {
	names := make([]string, len(p.workspaces))
	for i, workspace := range p.workspaces {
		names[i] = workspace.Name
	}
	key := combination{p.gateway, p.model, p.modelNeeded, atespace, strings.Join(names, " "), "", p.meter}
	if len(p.tokens) > 0 {
		key.tokens = egress.NewPolicy(p.tokens).Digest()
	}
	result, known := r.reaches[key]
	if known {
		return result
	}
	result = reachOf(p)
	r.warnings = append(r.warnings, result.warnings...)
	if result.built {
		digest := result.policy.Digest()
		if shared, ok := r.policies[digest]; ok {
			result.policy = shared
		}
		r.policies[digest] = result.policy
	}
	r.reaches[key] = result
	return result
}
