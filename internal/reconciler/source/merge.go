package source

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// Merge returns what a branch at base would hold with head merged into it, and the paths that
// conflict. Those are left as head has them. Nothing is written, and no submodule is fetched
// for the result unless it is made Trusted.
func (r *Repository) Merge(base, head string) (merged Revision, conflicts []string, err error) {
	ours, err := r.resolve(base)
	if err != nil {
		return merged, nil, fmt.Errorf("revision %q: %w", base, err)
	}
	theirs, err := r.resolve(head)
	if err != nil {
		return merged, nil, fmt.Errorf("revision %q: %w", head, err)
	}
	ancestor, err := r.mergeBase(ours.Hash, theirs.Hash)
	if err != nil {
		return merged, nil, err
	}
	m := &merge{store: r.store, repository: r, trees: map[plumbing.Hash]*tree{}, blobs: map[plumbing.Hash][]byte{}}
	top := func(hash plumbing.Hash) object.TreeEntry { return object.TreeEntry{Mode: filemode.Dir, Hash: hash} }
	root, err := m.entry("", top(ancestor.TreeHash), top(ours.TreeHash), top(theirs.TreeHash))
	if err == nil && len(m.orphans) > 0 {
		root, err = m.followRenames(root, ancestor.TreeHash, ours.TreeHash, theirs.TreeHash)
	}
	merged = r.revision(theirs)
	merged.FS = m.fs(root.Hash)
	return merged, m.conflicts, err
}

// merge lays the trees and blobs that a merge makes over the repository's own.
type merge struct {
	*store
	repository *Repository
	trees      map[plumbing.Hash]*tree
	blobs      map[plumbing.Hash][]byte
	conflicts  []string
	orphans    []orphan
	spent      atomic.Int64
	// diffing is the time that merging by lines has taken.
	diffing time.Duration
}

// A small commit can name one tree or blob a billion times, so reading a merge has a budget.
const (
	readBudget = 256 << 20
	entryCost  = 512
	// mergedEntryCost is about the size of an entry in memory.
	mergedEntryCost = 64
	linesBudget     = 10 * time.Second
)

// ErrOverBudget means that a merge is too much work.
var ErrOverBudget = fmt.Errorf("a pull request is read only up to %d MiB or %d files, and its lines are merged for at most %s",
	readBudget>>20, readBudget/entryCost, linesBudget)

func (m *merge) spend(cost int) error {
	if m.spent.Add(int64(cost)) > readBudget {
		return ErrOverBudget
	}
	return nil
}

func (m *merge) fs(top plumbing.Hash) treeFS {
	reading := &reading{modules: m.repository.modules, untrusted: true, budget: m}
	return (&project{store: m, top: top, origin: m.repository.origin, reading: reading}).fs()
}

// Trusted returns a revision whose submodules are fetched as they are read, for as long as ctx lasts.
func (r Revision) Trusted(ctx context.Context) Revision {
	if tree, isTree := r.FS.(treeFS); isTree {
		was := tree.root.project
		reading := &reading{modules: was.reading.modules, waitUntil: ctx.Done(), budget: was.reading.budget}
		r.FS = (&project{store: was.store, top: was.top, origin: was.origin, reading: reading}).fs()
	}
	return r
}

func (m *merge) tree(hash plumbing.Hash) (*tree, error) {
	if made := m.trees[hash]; made != nil {
		return made, nil
	}
	return m.store.tree(hash)
}

func (m *merge) blob(hash plumbing.Hash) ([]byte, error) {
	if err := m.spend(0); err != nil {
		return nil, err
	}
	if made, found := m.blobs[hash]; found {
		return slices.Clone(made), m.spend(len(made))
	}
	content, err := m.store.blob(hash)
	return content, cmp.Or(err, m.spend(len(content)))
}

func (m *merge) blobSize(hash plumbing.Hash) (int64, error) {
	if made, found := m.blobs[hash]; found {
		return int64(len(made)), nil
	}
	return m.store.blobSize(hash)
}

// pick returns the side that changed, unless both did, differently.
func pick[T comparable](ancestor, ours, theirs T) (T, bool) {
	if theirs == ancestor {
		return ours, true
	}
	return theirs, ours == ancestor || ours == theirs
}

// entry merges one name. The zero entry is an absent one.
func (m *merge) entry(name string, ancestor, ours, theirs object.TreeEntry) (object.TreeEntry, error) {
	if picked, clean := pick(ancestor, ours, theirs); clean {
		return picked, nil
	}
	isDirOrAbsent := func(entry object.TreeEntry) bool { return entry.Mode == filemode.Dir || entry.Mode == filemode.Empty }
	switch {
	case isDirOrAbsent(ours) && isDirOrAbsent(theirs) && isDirOrAbsent(ancestor):
		return m.directory(name, ancestor.Hash, ours.Hash, theirs.Hash)
	case ours.Mode == filemode.Dir && theirs.Mode == filemode.Dir:
		return m.directory(name, plumbing.ZeroHash, ours.Hash, theirs.Hash)
	case isFile(ancestor) && isFile(ours) && isFile(theirs):
		if merged, clean, err := m.file(ancestor, ours, theirs); clean || err != nil {
			return merged, err
		}
	case isFile(ancestor) && isFile(ours) && theirs.Mode == filemode.Empty:
		m.orphans = append(m.orphans, orphan{name, ancestor, ours, true})
	case isFile(ancestor) && isFile(theirs) && ours.Mode == filemode.Empty:
		m.orphans = append(m.orphans, orphan{name, ancestor, theirs, false})
	}
	m.conflicts = append(m.conflicts, name)
	return theirs, nil
}

func isFile(entry object.TreeEntry) bool {
	return entry.Mode.IsFile() && entry.Mode != filemode.Symlink
}

// madeTrees numbers the trees that merges make. They are never stored, so any name that no other tree has will do.
var madeTrees atomic.Uint64

func (m *merge) directory(dir string, hashes ...plumbing.Hash) (object.TreeEntry, error) {
	var sides [3][]object.TreeEntry
	for i, hash := range hashes {
		side, err := m.store.tree(hash)
		if err != nil {
			return object.TreeEntry{}, err
		}
		sides[i] = side.entries
	}
	if err := m.spend(mergedEntryCost * len(sides[2])); err != nil {
		return object.TreeEntry{}, err
	}
	merged := &tree{make([]object.TreeEntry, 0, len(sides[1]))}
	for name, entries := takeFirst(&sides); name != ""; name, entries = takeFirst(&sides) {
		entry, clean := pick(entries[0], entries[1], entries[2])
		if !clean {
			var err error
			if entry, err = m.entry(path.Join(dir, name), entries[0], entries[1], entries[2]); err != nil {
				return entry, err
			}
		}
		if entry.Mode != filemode.Empty {
			entry.Name = name
			merged.entries = append(merged.entries, entry)
		}
	}
	return m.keep(merged), nil
}

// keep gives a new tree its entry. As in Git, an empty one is absent.
func (m *merge) keep(merged *tree) object.TreeEntry {
	if len(merged.entries) == 0 {
		return object.TreeEntry{}
	}
	var hash plumbing.Hash
	binary.BigEndian.PutUint64(hash[:], madeTrees.Add(1))
	m.trees[hash] = merged
	return object.TreeEntry{Mode: filemode.Dir, Hash: hash}
}

// takeFirst removes the least name from the sorted lists that have it.
func takeFirst(sides *[3][]object.TreeEntry) (name string, entries [3]object.TreeEntry) {
	for _, side := range sides {
		if len(side) > 0 && (name == "" || side[0].Name < name) {
			name = side[0].Name
		}
	}
	for i, side := range sides {
		if len(side) > 0 && side[0].Name == name {
			entries[i], sides[i] = side[0], side[1:]
		}
	}
	return name, entries
}

// maxMergedFile is the size of the largest manifest. Larger files are not merged by lines.
const maxMergedFile = 32 << 20

func (m *merge) file(ancestor, ours, theirs object.TreeEntry) (merged object.TreeEntry, clean bool, err error) {
	merged.Mode, _ = pick(ancestor.Mode, ours.Mode, theirs.Mode)
	if merged.Hash, clean = pick(ancestor.Hash, ours.Hash, theirs.Hash); clean {
		return merged, true, nil
	}
	var texts [3]string
	for i, side := range []object.TreeEntry{ancestor, ours, theirs} {
		if size, err := m.store.blobSize(side.Hash); err != nil || size > maxMergedFile {
			return merged, false, err
		}
		content, err := m.blob(side.Hash)
		texts[i] = string(content)
		if err != nil || strings.Contains(texts[i], "\x00") {
			return merged, false, err
		}
	}
	started := time.Now()
	text, clean := mergeLines(texts[0], texts[1], texts[2])
	m.diffing += time.Since(started)
	if m.diffing > linesBudget {
		return merged, false, ErrOverBudget
	}
	merged.Hash = plumbing.ComputeHash(plumbing.BlobObject, []byte(text))
	m.blobs[merged.Hash] = []byte(text)
	return merged, clean, nil
}
