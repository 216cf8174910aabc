package sync

import (
	"cmp"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
)

const (
	// maxTrail bounds the commits that are searched for the origin of a change, and
	// maxFirstTrail does when none of them is known to have been applied.
	maxTrail      = 1000
	maxFirstTrail = 20
)

// trail says what each commit since the last fully checked one did to the fleet. It goes by
// what the manifests mean, so it follows a change through every layer and across moved files.
type trail struct {
	since, tip string
	// commits is oldest first, and isWhole says that no commit after since is missing.
	commits []*landed
	isWhole bool
	// places has the index of each commit, and editors those of the commits that edit an object.
	places  map[string]int
	editors map[manifest.Key][]int
}

// landed is one commit of the branch's first parents. A merge stands for all that it brings.
type landed struct {
	state.Origin
	emails []string
	edits  map[manifest.Key]edit
	// policyBefore and policyAfter are digests.
	policyBefore, policyAfter string
}

// edit is what a commit did to one object.
type edit struct {
	reach egress.Change
	// reshapes says that the object came, went or changed in more than its reach and its timers.
	reshapes bool
}

// follow tells the history of the newest commit. Files is set if those on disk are read in its place.
func (h *History) follow(tip string, files *Loaded) { h.tip, h.files = tip, files }

// trailSince is empty outside Git.
func (h *History) trailSince(since string) *trail {
	if h.trail != nil && h.trail.since == since && h.trail.tip == h.tip {
		return h.trail
	}
	t := &trail{since: since, tip: h.tip, places: map[string]int{}, editors: map[manifest.Key][]int{}}
	if h.Repository == nil || h.tip == "" {
		return t
	}
	commits, base := h.Repository.Line(since, h.tip, maxTrail)
	if base != since && len(commits) < maxTrail || since == "" {
		commits, base = h.Repository.Line(since, h.tip, maxFirstTrail)
	}
	t.isWhole = base == since || base == ""
	reader := trailReader{History: h, desired: h.desired()}
	for i, commit := range commits {
		next := h.trail.find(commit)
		if next == nil {
			next = reader.land(base, commit)
		}
		t.commits, t.places[commit], base = append(t.commits, next), i, commit
		for key := range next.edits {
			t.editors[key] = append(t.editors[key], i)
		}
	}
	h.trail = t
	return t
}

func (t *trail) find(commit string) *landed {
	if t == nil {
		return nil
	}
	if i, isKnown := t.places[commit]; isKnown {
		return t.commits[i]
	}
	return nil
}

func (h *History) desired() Desired {
	options := h.Options
	options.Piped = nil
	return Desired{Path: path.Join(".", h.Prefix, h.Path), Options: options}
}

// trailReader reads one commit after another, each at the cost of what it changes.
type trailReader struct {
	*History
	desired  Desired
	revision source.Revision
	last     *Loaded
}

// read takes a commit that holds no fleet for one that holds an empty one.
func (r *trailReader) read(commit string) *Loaded {
	if r.last != nil && r.last.Commit == commit {
		return r.last
	}
	r.last = &Loaded{Commit: commit, Whole: true, Result: manifest.Result{Readable: &manifest.Fleet{}}}
	if revision, err := r.Repository.At(commit); err == nil && commit != "" {
		if loaded, err := r.desired.Load(revision.Since(r.revision)); err == nil {
			r.last = loaded
		}
		r.revision = revision
	}
	return r.last
}

// pair gives the fleet before and after a commit. A loop has read both already, if it saw each as the tip.
func (r *trailReader) pair(parent, commit string) (before, after *Loaded) {
	before, after = r.accepted[0], r.accepted[1]
	switch isAccepted := after != nil && after.Commit == commit; {
	case isAccepted && before != nil && before.Commit == parent:
		return before, after
	case isAccepted && parent == "":
		return r.read(parent), after
	}
	before, after = r.read(parent), r.read(commit)
	if r.files != nil && commit == r.tip {
		r.committed = after
	}
	return before, after
}

func (r *trailReader) land(parent, commit string) *landed {
	before, after := r.pair(parent, commit)
	l := &landed{
		Origin: state.Origin{Commit: commit, Subject: after.Subject, Pull: source.PullIn(after.Subject)},
		edits:  map[manifest.Key]edit{}, policyBefore: policyDigestOf(before), policyAfter: policyDigestOf(after),
	}
	var names []string
	for _, author := range r.Repository.Authors(parent, commit) {
		names, l.emails = append(names, author.String()), append(l.emails, author.Email)
	}
	l.Author = fmt.Sprintf("%.500s", strings.Join(names, ", "))
	keys := after.Changed
	if after.Whole || before.Fleet == nil || len(before.Errors)+len(after.Errors) > 0 {
		keys = slices.Concat(before.Readable.Keys(), after.Readable.Keys())
	}
	for _, key := range keys {
		if found, differs := editOf(before.Readable, after.Readable, key); differs {
			l.edits[key] = found
		}
	}
	return l
}

// policyDigestOf is that of the last valid revision.
func policyDigestOf(loaded *Loaded) string {
	if loaded.Fleet == nil {
		return ""
	}
	return loaded.Fleet.Settings.Policy.Digest
}

func editOf(before, after *manifest.Fleet, key manifest.Key) (_ edit, differs bool) {
	if key.Kind != manifest.KindTask {
		was, _ := diff.Summarize(before, key)
		is, _ := diff.Summarize(after, key)
		reshapes := was == nil || is == nil || key.Kind != manifest.KindGateway || !slices.Equal(was.Listeners, is.Listeners)
		was, is = cmp.Or(was, &state.Shared{}), cmp.Or(is, &state.Shared{})
		return edit{egress.Compare(was.Egress, is.Egress), reshapes}, was.Digest != is.Digest
	}
	reachIn := func(fleet *manifest.Fleet) (*manifest.Task, egress.Policy) {
		if task := fleet.Tasks.Get(key); task != nil {
			return task, fleet.EgressOf(task)
		}
		return &manifest.Task{}, nil
	}
	was, had := reachIn(before)
	is, has := reachIn(after)
	found := edit{reshapes: was.LaunchHash != is.LaunchHash || was.Suspend != is.Suspend || was.DependsOnHash != is.DependsOnHash}
	if !had.Equal(has) {
		found.reach = egress.Compare(had, has)
		return found, true
	}
	return found, found.reshapes || !reflect.DeepEqual(was.TaskSettings, is.TaskSettings)
}

// loadTip returns the commit that the files on disk are edits of. It has no FS if that holds no fleet.
func (h *History) loadTip() *Loaded {
	if h.committed == nil || h.committed.Commit != h.tip {
		h.committed = (&trailReader{History: h, desired: h.desired()}).read(h.tip)
	}
	return h.committed
}

// uncommitted returns what the files on disk do to an object beyond their commit.
func (h *History) uncommitted(key manifest.Key) (_ edit, differs bool) {
	if h.files == nil || h.Repository == nil || h.tip == "" {
		return edit{}, false
	}
	return editOf(h.loadTip().Readable, h.files.Readable, key)
}
