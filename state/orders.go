package state

import (
	"fmt"
	"slices"
	"time"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/manifest"
)

// Orders are what operators have told a whole fleet. They outrank Git until they are
// ended. Substrate keeps them, so they need no state store and outlive it.
type Orders struct {
	FormatVersion int `json:"formatVersion"`
	// Serial grows by one with each order that is given or ended.
	Serial int `json:"serial"`
	Standing
	// Recent ends with the entry for Serial. The history gets these once it can be written.
	Recent []Apply `json:"recent,omitempty"`
}

// Standing are the orders in force.
type Standing struct {
	Blocks      []Block             `json:"blocks,omitempty"`
	Quarantines []GatewayQuarantine `json:"quarantines,omitempty"`
	Rollback    Rollback            `json:"rollback,omitzero"`
}

const (
	// OrdersVersion is the version of the JSON of Orders.
	OrdersVersion = 1
	// MaxRecentOrders is how many orders can wait for the history.
	MaxRecentOrders = 10
)

// Given says who gave an order, when and why.
type Given struct {
	By     string    `json:"by"`
	Time   time.Time `json:"time"`
	Reason string    `json:"reason,omitempty"`
}

func (g Given) String() string {
	text := fmt.Sprintf("by %s at %s", g.By, g.Time.Format(time.RFC3339))
	if g.Reason != "" {
		text += ": " + g.Reason
	}
	return text
}

// Block takes a host from every task.
type Block struct {
	egress.Endpoint
	Given
}

func (b Block) String() string { return b.Target() + " is blocked, " + b.Given.String() }

// GatewayQuarantine is a quarantine of every task that has, or comes to have, a Gateway.
type GatewayQuarantine struct {
	Gateway manifest.Key `json:"gateway"`
	Given
}

func (q GatewayQuarantine) String() string {
	return q.Gateway.String() + " is in quarantine, " + q.Given.String()
}

// Rollback has an earlier commit enforced in place of the tip.
type Rollback struct {
	Commit string `json:"commit"`
	// From is the commit that was left. What later ones take from it is still revoked.
	From       string `json:"from"`
	AllowPrune bool   `json:"allowPrune,omitempty"`
	Given
}

func (r Rollback) String() string {
	return "rolled back to " + display.ShortCommit(r.Commit) + " until `axsync rollback --end`, " + r.Given.String()
}

// Unblocked returns what the blocks leave of a policy.
func (o *Orders) Unblocked(policy egress.Policy) egress.Policy {
	for _, block := range o.Blocks {
		policy = policy.Without(block.Endpoint)
	}
	return policy
}

// QuarantineOf returns the order against one of the named Gateways of an atespace, or nil.
func (o *Orders) QuarantineOf(atespace string, gateways ...string) *GatewayQuarantine {
	for i, quarantine := range o.Quarantines {
		if quarantine.Gateway.Atespace == atespace && slices.Contains(gateways, quarantine.Gateway.Name) {
			return &o.Quarantines[i]
		}
	}
	return nil
}

// Lines says, a line each, which orders stand.
func (o *Orders) Lines() (lines []string) {
	if o.Rollback.Commit != "" {
		lines = append(lines, "The fleet is "+o.Rollback.String())
	}
	for _, block := range o.Blocks {
		lines = append(lines, block.String())
	}
	for _, quarantine := range o.Quarantines {
		lines = append(lines, quarantine.String())
	}
	return lines
}
