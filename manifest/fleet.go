// Package manifest turns a directory of AX manifests into one validated Fleet.
package manifest

import (
	"cmp"
	"strings"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/launch"
)

// Kind is one of AX's four kinds.
type Kind string

// The kinds of ax.io/v1alpha1.
const (
	KindTask      Kind = "Task"
	KindWorkspace Kind = "Workspace"
	KindGateway   Kind = "Gateway"
	KindModel     Kind = "Model"
)

// Kinds lists every kind.
var Kinds = []Kind{KindTask, KindWorkspace, KindGateway, KindModel}

// Key is an object's identity. The file that holds it is no part of that.
type Key struct {
	Kind     Kind   `json:"kind"`
	Atespace string `json:"atespace"`
	Name     string `json:"name"`
}

// String gives "Task default/triage".
func (k Key) String() string { return string(k.Kind) + " " + k.FullName() }

// FullName gives "default/triage".
func (k Key) FullName() string { return strings.TrimPrefix(k.Atespace+"/"+k.Name, "/") }

// Compare orders keys by kind, atespace and name.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Kind, other.Kind), cmp.Compare(k.Atespace, other.Atespace), cmp.Compare(k.Name, other.Name))
}

// Position is a place in a file, whose path is relative to the fleet root.
type Position struct {
	File   string `json:"file,omitempty"`
	Line   int    `json:"line,omitempty"`
	Column int    `json:"column,omitempty"`
}

// Object is what every kind has.
type Object struct {
	Key
	Position
	Labels map[string]string `json:"labels,omitempty"`
	// Matrix is the name of the Task that a matrix expanded to this one.
	Matrix string `json:"matrix,omitempty"`
	// KeyLiterals is where the manifest seems to spell out a credential.
	KeyLiterals []KeyLiteral `json:"-"`
}

// Fleet is every object of one valid revision, with references resolved.
// Neither it nor its objects are ever edited: the next revision has a Fleet of its own.
type Fleet struct {
	Settings   Settings
	Tasks      Objects[Task]
	Workspaces Objects[Workspace]
	Gateways   Objects[Gateway]
	Models     Objects[Model]
	// Layers are the Settings documents, and axsync.yaml unless it is blank. What they say is in the other objects, and Keys leaves them out.
	Layers Objects[Object]

	passedOver *passedOver
}

// Task is an agent as it should run.
type Task struct {
	Object
	Launch launch.Spec
	// LaunchHash is the hash from Launch.Measure.
	LaunchHash string
	// OwnHash covers the part of Launch that the Task's own manifest decides, and nothing
	// from a Workspace, a Model or a default. Only its change runs a finished task again.
	OwnHash string
	// Gateway is empty when Egress is implied by the hosts that the task's manifests name.
	Gateway string
	// Egress is the whole policy, with the Model's credential in place.
	Egress  egress.Policy
	Suspend bool
	TaskSettings
	// DependsOn is sorted by key. Tasks that wait for the same ones share the slice.
	DependsOn []Dependency
	// DependsOnHash is equal for equal DependsOn, and empty for none.
	DependsOnHash string

	// gateway is the one that Egress was derived from.
	gateway *Gateway
	// layerFiles hold the Settings documents that match it.
	layerFiles []string
}

// Workspace is a set-up that tasks bind.
type Workspace struct {
	Object
	Setup *launch.Workspace
	// Digest changes when the Workspace's meaning does, its profile included.
	Digest string

	profile      profile
	setupGateway reference
	// needs holds the rules that its Git remotes and MCP endpoints call for.
	needs []sourcedRule
}

// Gateway is a shared egress policy, with its layers applied.
type Gateway struct {
	Object
	Egress    egress.Policy
	Listeners []Listener
	// Digest changes when the Gateway's meaning does.
	Digest string

	// origins says where each rule is written, and removals where a rule was taken away.
	origins  map[target][]Origin
	removals map[target]Origin
	// guessed has the rules whose protocol follows from their port, and so yields to a URL's scheme.
	guessed set[target]
	// requests has the request rules by host. Egress holds them too.
	requests map[string]hostRequests
	// layerFiles hold its bases, and the Settings documents that match it or them.
	layerFiles []string
	// depth counts the longest row of Gateways that it extends.
	depth int
}

// Listener is an inbound port of a Gateway's tasks.
type Listener struct {
	Name     string `json:"name,omitempty"`
	Port     int    `json:"port"`
	Protocol string `json:"protocol,omitempty"`
}

// Model is a model and the Secret that holds its key.
type Model struct {
	Object
	Launch *launch.Model
	// SecretName and SecretKey are empty for a Model that needs no key.
	SecretName, SecretKey string
	// Digest changes when the Model's meaning does.
	Digest string

	// api is the rule that reaches the provider, with the key's header. It is nil if there is none.
	api *sourcedRule
}
