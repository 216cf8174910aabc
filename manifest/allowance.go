package manifest

import (
	"math"
	"sync/atomic"
	"time"

	"go.yaml.in/yaml/v3"
)

// What an Allowance charges beside text, in about the bytes that reading and planning take.
const (
	documentCost    = 8 << 10
	textCost        = 8
	gatewayHostCost = 512
	taskHostCost    = 128
)

// Allowance bounds the memory and the time for reading files that a stranger wrote, however
// aliases, variables, matrices and layers multiply them. Nil, and the zero value, bound nothing.
type Allowance struct {
	spent    atomic.Int64
	limit    int64
	deadline time.Time
}

// Reset starts the count again, between two loads. A limit of zero is none.
func (a *Allowance) Reset(limit int64, timeout time.Duration) {
	a.spent.Store(0)
	a.limit, a.deadline = limit, time.Now().Add(timeout)
}

// Spent is the count so far.
func (a *Allowance) Spent() int64 { return a.spent.Load() }

// IsSpent reports whether a Loader has stopped short. That Loader is of no further use.
func (a *Allowance) IsSpent() bool { return !a.spend(0) }

func (a *Allowance) spend(bytes int) (isLeft bool) {
	if a == nil {
		return true
	}
	spent := a.spent.Add(int64(bytes))
	return a.limit == 0 || spent <= a.limit && time.Now().Before(a.deadline)
}

func (a *Allowance) spendOnDocument(node *yaml.Node) (isLeft bool) {
	if a == nil || a.IsSpent() {
		return a == nil
	}
	budget := expansionBudget(math.MaxInt32)
	_ = budget.spend(node, 0) // The file's own budget, which is smaller, has held.
	return a.spend(documentCost + textCost*(math.MaxInt32-int(budget)))
}

func (a *Allowance) spendOnNode(n *node) {
	if n.gateway != nil {
		a.spend(gatewayHostCost * len(n.gateway.Egress))
	}
	if n.task != nil {
		a.spend(taskHostCost * (len(n.task.Egress) + len(n.task.DependsOn)))
	}
}

func (l *Loader) stoppedShort() Result {
	return Result{Fleet: l.fleet, Readable: l.readable, Errors: []Diagnostic{errorAt(Position{}, "the manifests expand to more than may be read here", "")}}
}
