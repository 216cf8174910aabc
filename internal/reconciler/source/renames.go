package source

import (
	"io/fs"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// maxComparisons bounds the search for files that were both moved and edited.
const maxComparisons = 10_000

// orphan is an edit of a file that the other side no longer has under that name.
type orphan struct {
	name             string
	ancestor, edited object.TreeEntry
	isOurs           bool
}

// followRenames carries each orphan to where its file went, if it merges cleanly there.
func (m *merge) followRenames(root object.TreeEntry, ancestor, ours, theirs plumbing.Hash) (object.TreeEntry, error) {
	ourFiles, err := m.addedFiles(ancestor, ours, theirs)
	if err != nil {
		return root, err
	}
	theirFiles, err := m.addedFiles(ancestor, theirs, ours)
	if err != nil {
		return root, err
	}
	for _, o := range m.orphans {
		added := &ourFiles
		if o.isOurs {
			added = &theirFiles
		}
		i := m.successor(o.ancestor, *added)
		if i < 0 {
			continue
		}
		moved := (*added)[i]
		merged, clean, err := m.file(o.ancestor, o.edited, moved)
		if err != nil {
			return root, err
		} else if !clean {
			continue
		}
		if root, err = m.put(root, moved.Name, merged); err != nil {
			return root, err
		}
		if root, err = m.put(root, o.name, object.TreeEntry{}); err != nil {
			return root, err
		}
		*added = slices.Delete(*added, i, i+1)
		m.conflicts = slices.DeleteFunc(m.conflicts, func(name string) bool { return name == o.name })
	}
	return root, nil
}

// addedFiles lists, named by their paths, the files that only side has.
func (m *merge) addedFiles(ancestor, side, other plumbing.Hash) (files []object.TreeEntry, err error) {
	before, after, theirs := m.fs(ancestor), m.fs(side), m.fs(other)
	changed, err := diff(nil, "", before.root, after.root)
	if err != nil {
		return nil, err
	}
	lacks := func(fsys treeFS, name string) bool {
		_, err := fsys.walk(name, false)
		return err != nil
	}
	for _, top := range changed {
		if entry, err := after.walk(top, false); err != nil || entry.Mode == filemode.Symlink || !lacks(before, top) {
			continue
		}
		err := fs.WalkDir(after, top, func(name string, _ fs.DirEntry, err error) error {
			entry, _ := after.walk(name, false)
			if entry.Mode == filemode.Submodule {
				return fs.SkipDir
			}
			if isFile(entry.TreeEntry) && lacks(theirs, name) {
				entry.Name = name
				files = append(files, entry.TreeEntry)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// successor finds the file with the same content, or else the most alike that shares half of it, as in Git.
func (m *merge) successor(gone object.TreeEntry, added []object.TreeEntry) int {
	best := slices.IndexFunc(added, func(entry object.TreeEntry) bool { return entry.Hash == gone.Hash })
	if best >= 0 || len(added)*len(m.orphans) > maxComparisons {
		return best
	}
	// A file that cannot be read is like no other, and the conflict stands.
	before, _ := m.blob(gone.Hash)
	bestLikeness := 0.5
	for i, entry := range added {
		after, _ := m.blob(entry.Hash)
		if likeness := likenessOf(string(before), string(after)); likeness > bestLikeness || likeness == bestLikeness && best < 0 {
			best, bestLikeness = i, likeness
		}
	}
	return best
}

// likenessOf is the share of the longer text that lies in lines which both have.
func likenessOf(a, b string) float64 {
	lines, shared := map[string]int{}, 0
	for line := range strings.Lines(a) {
		lines[line]++
	}
	for line := range strings.Lines(b) {
		lines[line]--
		if lines[line] >= 0 {
			shared += len(line)
		}
	}
	return float64(shared) / float64(max(len(a), len(b), 1))
}

// put returns a directory with an entry at a path below it. The zero entry removes what is there.
func (m *merge) put(dir object.TreeEntry, name string, entry object.TreeEntry) (object.TreeEntry, error) {
	old, err := m.tree(dir.Hash)
	if err != nil {
		return dir, err
	}
	first, rest, isDeeper := strings.Cut(name, "/")
	if isDeeper {
		child, _ := old.find(first)
		if child.Mode != filemode.Dir {
			child = object.TreeEntry{}
		}
		if entry, err = m.put(child, rest, entry); err != nil {
			return dir, err
		}
	}
	entries := slices.DeleteFunc(slices.Clone(old.entries), func(other object.TreeEntry) bool { return other.Name == first })
	entry.Name = first
	if entry.Mode != filemode.Empty {
		at, _ := slices.BinarySearchFunc(entries, first, func(other object.TreeEntry, name string) int { return strings.Compare(other.Name, name) })
		entries = slices.Insert(entries, at, entry)
	}
	delete(m.trees, dir.Hash)
	return m.keep(&tree{entries}), nil
}
