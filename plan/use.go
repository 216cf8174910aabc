package plan

import "time"

// Use is what the request log has of an entry that tasks of one Gateway lose. It is there for
// the reader of a plan: no step, rule, approval or fingerprint depends on it.
type Use struct {
	// Gateway is ATESPACE/NAME, and empty for tasks that have none.
	Gateway string `json:"gateway,omitempty"`
	// Entry is one of the changes' Egress.Removed.
	Entry string `json:"entry"`
	// From and To bound the time of which the log can speak.
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// Tasks counts those that used it. The gateway read Requests, and passed Connections on unread.
	Tasks       int       `json:"tasks"`
	Requests    int64     `json:"requests"`
	Connections int64     `json:"connections"`
	Last        time.Time `json:"last,omitzero"`
	// Incomplete says that the log cannot tell all, so that there may have been more.
	Incomplete bool `json:"incomplete,omitempty"`
	// SilentTasks counts those that lose it and reached no host at all, as one that never ran.
	SilentTasks int `json:"silentTasks,omitempty"`
}

// Add counts in the use of other tasks.
func (u *Use) Add(other Use) {
	if u.From.IsZero() || other.From.Before(u.From) {
		u.From = other.From
	}
	if other.Last.After(u.Last) {
		u.Last = other.Last
	}
	u.To, u.Incomplete = other.To, u.Incomplete || other.Incomplete
	u.Tasks += other.Tasks
	u.Requests += other.Requests
	u.Connections += other.Connections
	u.SilentTasks += other.SilentTasks
}
