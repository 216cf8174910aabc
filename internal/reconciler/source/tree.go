package source

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// maxChanged bounds a diff's work; past it, reading everything is no dearer.
const maxChanged = 200_000

var errTooManyChanges = fmt.Errorf("more than %d paths changed", maxChanged)

// tree is a decoded Git tree, sorted by plain name. It is shared, and never modified.
type tree struct{ entries []object.TreeEntry }

// tree reads a tree. The zero hash is the empty directory.
func (s *store) tree(hash plumbing.Hash) (*tree, error) {
	if hash.IsZero() {
		return &tree{}, nil
	}
	if cached, ok := s.trees.Get(hash); ok {
		return cached, nil
	}
	var decoded object.Tree
	if err := s.decode(plumbing.TreeObject, hash, decoded.Decode); err != nil {
		return nil, s.unreadable(hash, err)
	}
	entries := decoded.Entries
	slices.SortFunc(entries, func(a, b object.TreeEntry) int { return strings.Compare(a.Name, b.Name) })
	for i, entry := range entries {
		invalid := entry.Name == "" || entry.Name == "." || entry.Name == ".." || strings.Contains(entry.Name, "/")
		if invalid || i > 0 && entries[i-1].Name == entry.Name {
			return nil, fmt.Errorf("tree %s has the invalid or repeated name %q", hash, entry.Name)
		}
	}
	result := &tree{entries}
	s.trees.Add(hash, result)
	return result, nil
}

func (t *tree) find(name string) (object.TreeEntry, bool) {
	i, found := slices.BinarySearchFunc(t.entries, name, func(entry object.TreeEntry, name string) int {
		return strings.Compare(entry.Name, name)
	})
	if !found {
		return object.TreeEntry{}, false
	}
	return t.entries[i], true
}

// Since returns a Git revision with the paths that differ from an earlier one of the same
// repository. After a force-push the old trees may be gone; then everything is to be read.
func (r Revision) Since(earlier Revision) Revision {
	before, wasTree := earlier.FS.(treeFS)
	after, isTree := r.FS.(treeFS)
	r.Changed, r.Whole = nil, true
	if wasTree && isTree {
		changed, err := diff(nil, "", before.root, after.root)
		// What could not be read then may be readable now.
		changed = slices.AppendSeq(changed, maps.Keys(before.root.project.reading.missingSubmodules()))
		slices.Sort(changed)
		r.Changed, r.Whole = slices.Compact(changed), err != nil
	}
	return r
}

// diff appends the paths under dir that differ between two trees, without opening equal subtrees.
func diff(changed []string, dir string, before, after place) ([]string, error) {
	if len(changed) > maxChanged {
		return nil, errTooManyChanges
	}
	oldTree, err := before.project.store.tree(before.Hash)
	if err != nil {
		return nil, err
	}
	newTree, err := after.project.store.tree(after.Hash)
	if err != nil {
		return nil, err
	}
	olds, news := oldTree.entries, newTree.entries
	for len(olds) > 0 || len(news) > 0 {
		switch {
		case len(news) == 0 || len(olds) > 0 && olds[0].Name < news[0].Name:
			changed, olds = append(changed, path.Join(dir, olds[0].Name)), olds[1:]
			continue
		case len(olds) == 0 || news[0].Name < olds[0].Name:
			changed, news = append(changed, path.Join(dir, news[0].Name)), news[1:]
			continue
		case olds[0] == news[0]:
		case olds[0].Mode == filemode.Dir && news[0].Mode == filemode.Dir:
			before.TreeEntry, after.TreeEntry = olds[0], news[0]
			changed, err = diff(changed, path.Join(dir, news[0].Name), before, after)
			if err != nil {
				return nil, err
			}
		default:
			changed = append(changed, path.Join(dir, news[0].Name))
		}
		olds, news = olds[1:], news[1:]
	}
	return changed, nil
}

func fileMode(mode filemode.FileMode) fs.FileMode {
	switch mode {
	case filemode.Dir, filemode.Submodule:
		return fs.ModeDir | 0o755
	case filemode.Symlink:
		return fs.ModeSymlink | 0o777
	case filemode.Executable:
		return 0o755
	default:
		return 0o644
	}
}
