package lifecycle

import (
	"errors"
	"slices"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// ReadCopy starts a runner with no command and no egress on a copy of a stopped task's files,
// and calls Do with that actor's key. The task itself is not touched.
type ReadCopy struct {
	Do       func(manifest.Key) error
	Template *substrate.Template
}

// Kind is as for Event.
func (ReadCopy) Kind() Kind { return "ReadCopy" }

// With is as for FromTemplate.
func (e ReadCopy) With(template *substrate.Template) Event {
	e.Template = template
	return e
}

// ErrNeverRan is the refusal of a command that needs a task's files.
var ErrNeverRan = errors.New("it has never run, so it has no files")

// WakingRepeats reports whether a finished task's runner could not store the end of its run.
func WakingRepeats(outcome *state.Outcome) bool {
	return outcome != nil && slices.ContainsFunc(outcome.Conditions, func(c launch.Condition) bool { return c.Type == launch.ExitRecorded })
}

func read(m *Move, e Read) error {
	switch {
	case !m.Holds.Has(hold.Finished):
		return refusalOf(m.Holds)
	case !m.task.Actor.HasSnapshot && !m.task.Actor.HasWorker():
		return ErrNeverRan
	case WakingRepeats(m.Record.Outcome):
		return errors.New("it could not store its exit code, so waking it would run it again")
	}
	m.Read = e.Do
	return nil
}

func readCopy(m *Move, e ReadCopy) error {
	actor := m.task.Actor
	switch {
	case m.task.IsNew():
		return ErrNoActor
	case actor.State != substrate.Suspended:
		return errors.New("it is neither running nor suspended just now; try again")
	case !actor.HasSnapshot:
		return ErrNeverRan
	case e.Template == nil || e.Template.Owner == "":
		return errForeignTemplate
	}
	// It has the same Run, so its runner takes the files for its own.
	own := e.Template
	spec := launch.Spec{Atespace: actor.Atespace, Name: "copy-" + launch.Digest([]byte(actor.UID)), Image: own.Spec.Image, Limits: own.Spec.Limits, Pool: own.Spec.Pool}
	hash, _ := spec.Measure()
	m.Reader = &substrate.Template{
		Owner: own.Owner, LaunchHash: hash, Image: own.Image, RunnerImage: own.RunnerImage, Access: own.Access,
		Assignment: launch.Assignment{Run: own.Run, Spec: spec, Occasion: own.Occasion},
	}
	key := manifest.Key{Kind: manifest.KindTask, Atespace: actor.Atespace, Name: spec.Name}
	m.Read = func() error { return e.Do(key) }
	return nil
}
