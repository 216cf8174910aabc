package page

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/axsync/axsync/internal/reconciler/web/view"
	"github.com/axsync/axsync/manifest"
)

// attention stands in the place of a phase, for the tasks that someone should look at.
const attention = "Attention"

type filter struct {
	Label, Link, Count string
	Chosen             bool
}

func (s *screen) tasks() {
	tasks := s.Snapshot.Tasks
	words, chosen := strings.Fields(strings.ToLower(s.Query.Get("q"))), s.Query.Get("phase")
	if name := s.Query.Get("like"); name != "" {
		like := s.Snapshot.Find(taskKey(name))
		if like == nil || like.Group == nil {
			s.refuse(http.StatusNotFound, "No such group of tasks", "The task that named it is gone, or its egress is changing.")
			return
		}
		tasks = like.Group.Tasks
	}
	counts := map[string]int{}
	var shown []*view.Task
	for _, task := range tasks {
		if !matches(task, firstOf(words, 8)) {
			continue
		}
		labels := []string{"", string(task.Status.Phase)}
		if task.Concern != view.NoConcern {
			labels = append(labels, attention)
		}
		for _, label := range labels {
			if counts[label]++; label == chosen {
				shown = append(shown, task)
			}
		}
	}
	if chosen == attention {
		slices.SortStableFunc(shown, func(a, b *view.Task) int { return cmp.Compare(b.Concern, a.Concern) })
	}
	var filters []filter
	offer := func(label string) {
		if counts[label] > 0 || label == chosen || label == "" {
			filters = append(filters, filter{cmp.Or(label, "All"), with(s.Query, "phase", label), number(counts[label]), label == chosen})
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

// taskKey takes ATESPACE/NAME, or a name in the default atespace.
func taskKey(name string) manifest.Key {
	atespace, short, isQualified := strings.Cut(name, "/")
	if !isQualified {
		atespace, short = "default", name
	}
	return manifest.Key{Kind: manifest.KindTask, Atespace: atespace, Name: short}
}
