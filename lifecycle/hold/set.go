package hold

import (
	"encoding/json"
	"strconv"
	"time"
)

// Set is the holds of one task, each with the second in which it began. It is a value:
// methods return a new one.
type Set struct {
	since [count]int64
	// exitCode goes with Finished, unless the command never started.
	exitCode    uint8
	hasExitCode bool
}

const (
	// LabelPrefix starts each label that axsync owns.
	LabelPrefix   = "axsync/"
	exitCodeLabel = LabelPrefix + "exit-code"
	labelTime     = "20060102T150405Z"
)

// Any reports whether the task is held.
func (s Set) Any() bool { return s != Set{} }

// Equal reports whether both would be stored alike.
func (s Set) Equal(other Set) bool { return s == other }

// Has reports whether the task is held for a reason.
func (s Set) Has(reason Reason) bool { return s.since[reason] != 0 }

// Since is the zero time for a hold that is not there.
func (s Set) Since(reason Reason) time.Time {
	if !s.Has(reason) {
		return time.Time{}
	}
	return time.Unix(s.since[reason], 0).UTC()
}

// First returns the reason that outranks the others.
func (s Set) First() (Reason, bool) {
	for reason := range count {
		if s.Has(reason) {
			return reason, true
		}
	}
	return 0, false
}

// With adds a hold. One that is there keeps its time.
func (s Set) With(reason Reason, since time.Time) Set {
	if !s.Has(reason) {
		s.since[reason] = max(since.Unix(), 1)
	}
	return s
}

// Without lifts holds.
func (s Set) Without(reasons ...Reason) Set {
	for _, reason := range reasons {
		s.since[reason] = 0
		if reason == Finished {
			s.exitCode, s.hasExitCode = 0, false
		}
	}
	return s
}

// Where keeps the holds whose row is accepted.
func (s Set) Where(keep func(Row) bool) Set {
	for reason := range count {
		if s.Has(reason) && !keep(table[reason]) {
			s = s.Without(reason)
		}
	}
	return s
}

// Union adds the holds of other that s lacks.
func (s Set) Union(other Set) Set {
	if !s.Has(Finished) {
		s.exitCode, s.hasExitCode = other.exitCode, other.hasExitCode
	}
	for reason := range count {
		if !s.Has(reason) {
			s.since[reason] = other.since[reason]
		}
	}
	return s
}

// Beyond keeps the holds for which other has no such reason.
func (s Set) Beyond(other Set) Set {
	for reason := range count {
		if other.Has(reason) {
			s = s.Without(reason)
		}
	}
	return s
}

// Recorded keeps the holds that a task's record has too.
func (s Set) Recorded() Set { return s.Where(func(row Row) bool { return row.Recorded }) }

// Quarantines keeps an operator's holds. They close a task's egress, take no lease, and outrank Git.
func (s Set) Quarantines() Set {
	return s.Where(func(row Row) bool { return row.LiftedBy == Operator })
}

// IsQuarantined reports whether there are any Quarantines.
func (s Set) IsQuarantined() bool { return s.Quarantines().Any() }

// WithExitCode notes how a finished task's command ended.
func (s Set) WithExitCode(code int) Set {
	s.exitCode, s.hasExitCode = uint8(code), true
	return s
}

// ExitCode is known for a finished task whose command had started.
func (s Set) ExitCode() (code int, isKnown bool) { return int(s.exitCode), s.hasExitCode }

// Labels gives the set as Substrate stores it.
func (s Set) Labels() map[string]string {
	labels := map[string]string{}
	for reason := range count {
		if s.Has(reason) {
			labels[LabelPrefix+table[reason].Label] = s.Since(reason).Format(labelTime)
		}
	}
	if code, isKnown := s.ExitCode(); isKnown {
		labels[exitCodeLabel] = strconv.Itoa(code)
	}
	return labels
}

// FromLabels is the reverse of Labels. It skips the labels of others.
func FromLabels(labels map[string]string) (s Set) {
	if len(labels) == 0 {
		return s
	}
	for reason := range count {
		if since, err := time.Parse(labelTime, labels[LabelPrefix+table[reason].Label]); err == nil {
			s = s.With(reason, since)
		}
	}
	if code, err := strconv.Atoi(labels[exitCodeLabel]); err == nil && s.Has(Finished) {
		s = s.WithExitCode(code)
	}
	return s
}

// MarshalJSON writes the labels.
func (s Set) MarshalJSON() ([]byte, error) { return json.Marshal(s.Labels()) }

// UnmarshalJSON is the reverse of MarshalJSON.
func (s *Set) UnmarshalJSON(data []byte) error {
	var labels map[string]string
	err := json.Unmarshal(data, &labels)
	*s = FromLabels(labels)
	return err
}
