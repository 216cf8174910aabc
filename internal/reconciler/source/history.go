package source

import (
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// IsStrictAncestor reports whether newer descends from older. It is false when either is unknown here.
func (r *Repository) IsStrictAncestor(older, newer string) (bool, error) {
	if !plumbing.IsHash(older) || !plumbing.IsHash(newer) {
		return false, nil
	}
	from, to := plumbing.NewHash(older), plumbing.NewHash(newer)
	if from == to {
		return false, nil
	}
	return r.reaches(to, from)
}

// HasTrailer reports whether tip, or a commit that tip reaches and since does not, has the trailer.
// Only tip counts when since is empty or unknown here. The key ignores case; the value does not.
func (r *Repository) HasTrailer(since, tip, key, value string) (bool, error) {
	top, err := r.resolve(tip)
	if err != nil {
		return false, fmt.Errorf("revision %q: %w", tip, err)
	}
	if hasTrailer(top.Message, key, value) {
		return true, nil
	}
	if !plumbing.IsHash(since) {
		return false, nil
	}
	base := plumbing.NewHash(since)
	walk, err := r.walkRange(base, top.Hash)
	if walk == nil {
		return false, err
	}
	for hash, commit := range walk.seen {
		if commit.belowBase || !hasTrailer(commit.Message, key, value) {
			continue
		}
		// With skewed clocks the walk can end before it learns that base reaches this commit.
		if old, err := r.reaches(base, hash); err != nil || !old {
			return err == nil, err
		}
	}
	return false, nil
}

func (r *Repository) reaches(tip, base plumbing.Hash) (bool, error) {
	walk, err := r.walkRange(base, tip)
	if walk == nil {
		return false, err
	}
	for _, commit := range walk.seen {
		if commit.Hash == base && tip == base || slices.Contains(commit.ParentHashes, base) {
			return true, nil
		}
	}
	return false, nil
}

// rangeWalk descends from a tip and a base at once, newest first, until the tip's side has run into
// the base's. It then has seen every commit of base..tip. Dates affect only how much more it sees.
type rangeWalk struct {
	store *store
	seen  map[plumbing.Hash]*walkedCommit
	queue []*walkedCommit // oldest first
	open  int             // queued commits that are not below the base
}

type walkedCommit struct {
	*object.Commit
	belowBase bool // the base, or one of its ancestors
	queued    bool
}

// walkRange returns no walk when either commit is unknown.
func (r *Repository) walkRange(base, tip plumbing.Hash) (*rangeWalk, error) {
	walk := &rangeWalk{store: r.store, seen: map[plumbing.Hash]*walkedCommit{}}
	if err := errors.Join(walk.add(base, true), walk.add(tip, false)); err != nil {
		return nil, err
	}
	if walk.seen[base] == nil || walk.seen[tip] == nil {
		return nil, nil
	}
	for walk.open > 0 {
		if err := walk.step(); err != nil {
			return nil, err
		}
	}
	return walk, nil
}

// step takes the newest commit from the queue, and adds its parents.
func (w *rangeWalk) step() error {
	last := len(w.queue) - 1
	commit := w.queue[last]
	w.queue, commit.queued = w.queue[:last], false
	if !commit.belowBase {
		w.open--
	}
	for _, parent := range commit.ParentHashes {
		if err := w.add(parent, commit.belowBase); err != nil {
			return err
		}
	}
	return nil
}

func (w *rangeWalk) add(hash plumbing.Hash, belowBase bool) error {
	if w.seen[hash] == nil {
		commit, err := w.store.commit(hash)
		if errors.Is(err, plumbing.ErrObjectNotFound) {
			return nil // the edge of a shallow clone
		} else if err != nil {
			return w.store.unreadable(hash, err)
		}
		w.seen[hash] = &walkedCommit{Commit: commit, queued: true}
		place := sort.Search(len(w.queue), func(i int) bool { return !w.queue[i].Committer.When.Before(commit.Committer.When) })
		w.queue = slices.Insert(w.queue, place, w.seen[hash])
		w.open++
	}
	if belowBase {
		w.markBelowBase(hash)
	}
	return nil
}

func (w *rangeWalk) markBelowBase(hash plumbing.Hash) {
	for pending := []plumbing.Hash{hash}; len(pending) > 0; pending = pending[1:] {
		commit := w.seen[pending[0]]
		if commit == nil || commit.belowBase {
			continue
		}
		commit.belowBase = true
		if commit.queued {
			w.open--
		} else {
			pending = append(pending, commit.ParentHashes...)
		}
	}
}
