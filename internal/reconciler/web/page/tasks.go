package page

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/reconciler/web/view"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
)

// attention stands in the place of a phase, for the tasks that someone should look at.
const attention = "Attention"

type filter struct {
	Label, Link string
	Count       int
	Chosen      bool
}

func (s *screen) tasks() {
	tasks := s.Snapshot.Tasks
	if like := s.find(s.Query.Get("like")); like != nil {
		for _, group := range s.Snapshot.Groups {
			if slices.Contains(group.Tasks, like) {
				tasks = group.Tasks
			}
		}
	}
	words, chosen := strings.Fields(strings.ToLower(s.Query.Get("q"))), s.Query.Get("phase")
	counts := map[string]int{}
	var shown []*view.Task
	for _, task := range tasks {
		if !matches(task, firstOf(words, 8)) {
			continue
		}
		labels := []string{"", string(task.Status.Phase)}
		if needsAttention(task) {
			labels = append(labels, attention)
		}
		for _, label := range labels {
			if counts[label]++; label == chosen {
				shown = append(shown, task)
			}
		}
	}
	var filters []filter
	offer := func(label string) {
		if counts[label] > 0 || label == chosen || label == "" {
			filters = append(filters, filter{cmp.Or(label, "All"), with(s.Query, "phase", label), counts[label], label == chosen})
		}
	}
	offer("")
	offer(attention)
	for _, phase := range view.Phases {
		offer(string(phase))
	}
	s.Title, s.Body = "Tasks", struct {
		Filters []filter
		Page    paged[*view.Task]
	}{filters, pageOf(shown, s.Query)}
}

func matches(task *view.Task, words []string) bool {
	return !slices.ContainsFunc(words, func(word string) bool {
		return !strings.Contains(task.FullName()+" "+task.Gateway, word)
	})
}

// find takes ATESPACE/NAME, or a name in the default atespace.
func (s *screen) find(name string) *view.Task {
	atespace, short, isQualified := strings.Cut(name, "/")
	if !isQualified {
		atespace, short = "default", name
	}
	return s.Snapshot.Find(manifest.Key{Kind: manifest.KindTask, Atespace: atespace, Name: short})
}

// event is one apply's change to one task.
type event struct {
	Apply  state.Apply
	Change state.AppliedChange
}

type taskBody struct {
	Task *view.Task
	*view.Detail
	// Pending leads from the live policy to Git's.
	Pending egress.Change
	// Launch is Git's, with no env value.
	Launch           []diff.Field
	Place, PlaceLink string
	Events           []event
}

func (s *screen) task() {
	task := s.find(s.Query.Get("name"))
	if s.Title = "No such task"; task == nil {
		return
	}
	body := taskBody{Task: task, Place: task.Record.File}
	var err error
	if body.Detail, err = s.config.View.Detail(task, freshness); err != nil {
		s.Trouble = err
	}
	if wanted := task.Wanted; wanted.Task != nil {
		file := path.Join(s.Root, wanted.File)
		body.Launch, body.Place = diff.FieldsOf(wanted.Launch), fmt.Sprintf("%s:%d", file, wanted.Line)
		if link := s.OnGitHub("blob", wanted.Commit, file); link != "" {
			body.PlaceLink = fmt.Sprintf("%s#L%d", link, wanted.Line)
		}
		if body.Detail != nil {
			body.Pending = egress.Compare(body.Egress, wanted.Egress)
		}
	}
	for _, apply := range s.Snapshot.Applies {
		for change := range apply.All() {
			if change.Key == task.Key {
				body.Events = append(body.Events, event{apply, change})
			}
		}
	}
	s.Title, s.Body = nameOf(task.Key), body
}
