package state

import (
	"time"

	"github.com/axsync/axsync/lifecycle/hold"
)

// storedRecord is a record in any format. One of format 1 is converted as it is read, and
// stays as it is in the store until its task next changes.
type storedRecord struct {
	Record
	Task *storedTask `json:"task"`
}

// storedTask adds the fields that only format 1 has.
type storedTask struct {
	Task
	Suspend    bool      `json:"suspend"`
	Retired    time.Time `json:"retired"`
	Unfinished bool      `json:"unfinished"`
	Start      bool      `json:"start"`
	WasUp      bool      `json:"wasUp"`
	Fallback   *Fallback `json:"fallback"`
	Cut        bool      `json:"cut"`
	Admitted   string    `json:"admitted"`
	Quarantine *struct {
		Quarantine
		Time   time.Time `json:"time"`
		Reason string    `json:"reason"`
	} `json:"quarantine"`
}

func (s *storedRecord) current() *Record {
	record := s.Record
	if s.Task != nil {
		record.Task = s.Task.current(record.Created)
	}
	return &record
}

func (s *storedTask) current(created time.Time) *Task {
	task := s.Task
	task.Holds = task.Holds.Union(task.Outcome.Hold())
	if s.Suspend {
		// Format 1 does not say since when.
		task.Holds = task.Holds.With(hold.Suspended, created)
	}
	if !s.Retired.IsZero() {
		task.Holds = task.Holds.With(hold.Retired, s.Retired)
	}
	if quarantine := s.Quarantine; quarantine != nil {
		task.Quarantine = &quarantine.Quarantine
		if !quarantine.Time.IsZero() {
			task.Holds = task.Holds.With(hold.Quarantined, quarantine.Time)
		}
		if quarantine.Reason != "" {
			task.Why = map[hold.Reason]string{hold.Quarantined: quarantine.Reason}
		}
	}
	if s.Unfinished || s.Start || s.WasUp || s.Cut || s.Fallback != nil {
		task.Intent = s.intent()
	}
	return &task
}

func (s *storedTask) intent() Intent {
	intent := Intent{Kind: Upkeep, Target: s.Admitted, Cut: s.Cut, Fallback: s.Fallback}
	if s.Unfinished {
		intent.Kind = Change
	}
	if s.WasUp {
		intent.From = Up
	}
	if s.Start {
		intent.To = Up
	}
	return intent
}

// storedHead adds the one approval that waited, and the one that was given, in format 1.
type storedHead struct {
	Head
	Awaiting Approval `json:"awaiting"`
	Approved Approval `json:"approved"`
}

func (s storedHead) current() Head {
	for _, approval := range []Approval{s.Awaiting, s.Approved} {
		if approval.ID != "" {
			s.Approvals = s.Approvals.With(approval)
		}
	}
	return s.Head
}
