package source

import (
	"errors"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
)

// ErrUnrelated means that two commits have no ancestor in common.
var ErrUnrelated = errors.New("it has no history in common with its base")

// mergeBase finds the newest common ancestor. Of several that are equally good, it picks one.
func (r *Repository) mergeBase(base, head plumbing.Hash) (*walkedCommit, error) {
	walk, err := r.walkRange(base, head)
	if walk == nil {
		return nil, errors.Join(err, errUnknownRevision)
	}
	// The base's side goes on while it may yet reach a commit that seems to be the head's own.
	oldest := walk.seen[head].Committer.When
	for _, commit := range walk.seen {
		if !commit.belowBase && commit.Committer.When.Before(oldest) {
			oldest = commit.Committer.When
		}
	}
	for len(walk.queue) > 0 && !walk.queue[len(walk.queue)-1].Committer.When.Before(oldest) {
		if err := walk.step(); err != nil {
			return nil, err
		}
	}
	for len(walk.queue) > 0 && len(walk.border(head)) == 0 {
		for range len(walk.seen) {
			if len(walk.queue) == 0 {
				break
			}
			if err := walk.step(); err != nil {
				return nil, err
			}
		}
	}
	return r.newestOf(walk.border(head))
}

// border lists, oldest first, the base's commits that the head's own rest on.
func (w *rangeWalk) border(head plumbing.Hash) []*walkedCommit {
	if w.seen[head].belowBase {
		return []*walkedCommit{w.seen[head]}
	}
	var border []*walkedCommit
	for _, commit := range w.seen {
		for _, hash := range commit.ParentHashes {
			if parent := w.seen[hash]; !commit.belowBase && parent != nil && parent.belowBase {
				border = append(border, parent)
			}
		}
	}
	slices.SortFunc(border, func(a, b *walkedCommit) int {
		if order := a.Committer.When.Compare(b.Committer.When); order != 0 {
			return order
		}
		return slices.Compare(a.Hash[:], b.Hash[:])
	})
	return slices.Compact(border)
}

func (r *Repository) newestOf(commits []*walkedCommit) (*walkedCommit, error) {
	if len(commits) == 0 {
		return nil, ErrUnrelated
	}
	newest := commits[0]
	for _, commit := range commits[1:] {
		if older, err := r.reaches(newest.Hash, commit.Hash); err != nil {
			return nil, err
		} else if !older {
			newest = commit
		}
	}
	return newest, nil
}
