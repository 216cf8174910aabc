package state

import (
	"time"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/manifest"
)

// Head is where an owner stands.
type Head struct {
	// Stamp is new with each write, so a loop notices another writer or an emptied store.
	Stamp string `json:"stamp"`
	// These commits are empty outside Git. Attempted is the last of which anything was
	// applied, and Applied the last whose pass ran to its end.
	Attempted string `json:"begun,omitempty"`
	Applied   string `json:"commit,omitempty"`
	// FullyApplied is the last commit of which no change was deferred.
	FullyApplied string `json:"settled,omitempty"`
	// FullyChecked is the last commit of which the rules saw every change. They see none of
	// a task in quarantine. A review must cover every commit after this one.
	FullyChecked string `json:"judged,omitempty"`

	// Policy is the one in force, as JSON. It judges the next commit too, so that a
	// commit cannot drop a rule and break it at once.
	Policy string `json:"policy,omitempty"`
	// CutOpenConnections is the fleet's setting, for commands that read no manifest.
	CutOpenConnections bool `json:"cutOpenConnections,omitempty"`
	// Places has, a line each, the directories and repositories that the fleet was applied from.
	// It is kept only where a directory may name a fleet.
	Places string `json:"places,omitempty"`
	// Orders is the serial of the last standing order that the history has.
	Orders int `json:"orders,omitempty"`
	// Emptied says that the prune guard defers the removal of every task. It must go on
	// doing so once that commit's new tasks exist.
	Emptied   bool      `json:"emptied,omitempty"`
	Approvals Approvals `json:"approvals,omitempty"`
	Freeze    Freeze    `json:"freeze,omitzero"`
	// Health is kept only for an environment that others come after.
	Health Health `json:"health,omitzero"`
}

// Freeze defers every change but revocations.
type Freeze struct {
	By     string `json:"by"`
	Reason string `json:"reason,omitempty"`
}

// Record is what was last applied for one object. Exactly one of Task, Shared and Rules is set.
type Record struct {
	manifest.Key
	File   string            `json:"file,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	Commit string            `json:"commit,omitempty"`
	// Checked is the last commit whose change to the object was carried out whole.
	Checked string        `json:"checked,omitempty"`
	Created time.Time     `json:"created,omitzero"`
	Task    *Task         `json:"task,omitempty"`
	Shared  *Shared       `json:"shared,omitempty"`
	Rules   egress.Policy `json:"rules,omitempty"`
}

// KindPolicy is the kind of the records that hold an egress policy, once for all the tasks
// that have it. They let a plan say what a task has lost after that has left Substrate.
const KindPolicy manifest.Kind = "Policy"

// PolicyKey names the record of the policy with a digest.
func PolicyKey(digest string) manifest.Key { return manifest.Key{Kind: KindPolicy, Name: digest} }

// NoEgress is the digest of the empty policy, which needs no record.
var NoEgress = egress.Policy(nil).Digest()

// PolicyOf returns a task's recorded policy, if that is among the records.
func PolicyOf(task *Task, records map[manifest.Key]*Record) (rules egress.Policy, isKnown bool) {
	if record := records[PolicyKey(task.EgressDigest)]; record != nil {
		return record.Rules, true
	}
	return nil, task.EgressDigest == NoEgress
}

// Shared is a Workspace, a Gateway or a Model, which exist only here and inside tasks.
type Shared struct {
	Digest string `json:"digest"`

	Repos      []string            `json:"repos,omitempty"`
	Files      []string            `json:"files,omitempty"`
	MCPServers []string            `json:"mcpServers,omitempty"`
	Egress     egress.Policy       `json:"egress,omitempty"`
	Listeners  []manifest.Listener `json:"listeners,omitempty"`
	Provider   string              `json:"provider,omitempty"`
	Model      string              `json:"model,omitempty"`
}
