package source

import (
	"errors"
	"io/fs"
	"path"
	"strings"
	"syscall"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
)

const maxLinks = 8 // as in os.Root, so a commit and its checkout read alike

var errLeadsOut = errors.New("a symbolic link leads out of the directory")

// objects is where a treeFS finds its trees and blobs.
type objects interface {
	tree(plumbing.Hash) (*tree, error)
	blob(plumbing.Hash) ([]byte, error)
	blobSize(plumbing.Hash) (int64, error)
}

// place is an entry of a project's tree.
type place struct {
	object.TreeEntry
	project *project
	// dir is the entry's path in the project. A file has none.
	dir string
}

// treeFS is a directory of a commit, with its submodules, as a file system.
type treeFS struct{ root place }

var _ fileSystem = treeFS{}

// walk finds the entry at a valid path. Links on the way are followed, and the last one if follow is set.
func (t treeFS) walk(name string, follow bool) (place, error) {
	trail := append(make([]place, 0, 8), t.root)
	for parts, links := strings.Split(name, "/"), 0; len(parts) > 0; {
		part, here := parts[0], trail[len(trail)-1]
		parts = parts[1:]
		switch {
		case !isDir(here.TreeEntry):
			return place{}, syscall.ENOTDIR
		case part == "." || part == "":
			continue
		case part == ".." && len(trail) == 1:
			return place{}, errLeadsOut
		case part == "..":
			trail = trail[:len(trail)-1]
			continue
		}
		entry, err := here.child(part)
		if err != nil {
			return place{}, err
		}
		if entry.Mode != filemode.Symlink || len(parts) == 0 && !follow {
			trail = append(trail, entry)
			continue
		}
		links++
		if links > maxLinks {
			return place{}, syscall.ELOOP
		}
		target, err := entry.linkTarget()
		if err != nil {
			return place{}, err
		}
		if path.IsAbs(target) {
			return place{}, errLeadsOut
		}
		parts = append(strings.Split(target, "/"), parts...)
	}
	return trail[len(trail)-1], nil
}

func isDir(entry object.TreeEntry) bool {
	return entry.Mode == filemode.Dir || entry.Mode == filemode.Submodule
}

// enter reads a directory. For a submodule, it also returns the top of its project in place of p.
func (p place) enter() (place, *tree, error) {
	switch p.Mode {
	case filemode.Submodule:
		module, err := p.project.submodule(p.dir, p.Hash)
		if err != nil {
			return p, nil, err
		}
		return module.fs().root.enter()
	case filemode.Dir:
		tree, err := p.project.store.tree(p.Hash)
		return p, tree, err
	}
	return p, nil, syscall.ENOTDIR
}

func (p place) child(name string) (place, error) {
	parent, tree, err := p.enter()
	if err != nil {
		return place{}, err
	}
	entry, found := tree.find(name)
	if !found {
		return place{}, fs.ErrNotExist
	}
	child := place{TreeEntry: entry, project: parent.project}
	if isDir(entry) {
		child.dir = path.Join(parent.dir, name)
	}
	return child, nil
}

func (p place) linkTarget() (string, error) {
	const maxTarget = 4096
	if p.Mode != filemode.Symlink {
		return "", fs.ErrInvalid
	}
	target, err := p.project.store.blob(p.Hash)
	if len(target) > maxTarget {
		return "", syscall.ENAMETOOLONG
	}
	return string(target), err
}

func (p place) entry() treeEntry { return treeEntry{p.project.store, p.TreeEntry} }

func (p place) info() (fs.FileInfo, error) { return p.entry().Info() }

func (p place) list() ([]fs.DirEntry, error) {
	dir, tree, err := p.enter()
	if err != nil {
		return nil, err
	}
	if err := dir.project.reading.spend(entryCost * len(tree.entries)); err != nil {
		return nil, err
	}
	entries := make([]fs.DirEntry, len(tree.entries))
	for i, entry := range tree.entries {
		entries[i] = treeEntry{dir.project.store, entry}
	}
	return entries, nil
}

// visit applies use to the entry at name, and words any failure as the fs package does.
func visit[T any](t treeFS, op, name string, follow bool, use func(place) (T, error)) (T, error) {
	var none T
	if !fs.ValidPath(name) {
		return none, &fs.PathError{Op: op, Path: name, Err: fs.ErrInvalid}
	}
	entry, err := t.walk(name, follow)
	if err != nil {
		return none, &fs.PathError{Op: op, Path: name, Err: err}
	}
	entry.Name = path.Base(name)
	result, err := use(entry)
	if err != nil {
		return none, &fs.PathError{Op: op, Path: name, Err: err}
	}
	return result, nil
}

func (t treeFS) Open(name string) (fs.File, error) {
	return visit(t, "open", name, true, func(p place) (fs.File, error) {
		if !isDir(p.TreeEntry) {
			return &treeFile{treeEntry: p.entry()}, nil
		}
		entries, err := p.list()
		return &treeDir{p.entry(), entries}, err
	})
}

func (t treeFS) ReadFile(name string) ([]byte, error) {
	return visit(t, "open", name, true, func(p place) ([]byte, error) {
		if isDir(p.TreeEntry) {
			return nil, syscall.EISDIR
		}
		return p.project.store.blob(p.Hash)
	})
}

func (t treeFS) ReadDir(name string) ([]fs.DirEntry, error) {
	return visit(t, "open", name, true, place.list)
}

func (t treeFS) Stat(name string) (fs.FileInfo, error) {
	return visit(t, "stat", name, true, place.info)
}

func (t treeFS) Lstat(name string) (fs.FileInfo, error) {
	return visit(t, "lstat", name, false, place.info)
}

func (t treeFS) ReadLink(name string) (string, error) {
	return visit(t, "readlink", name, false, place.linkTarget)
}

func (t treeFS) Sub(name string) (fs.FS, error) {
	return visit(t, "open", name, true, func(p place) (fs.FS, error) {
		if !isDir(p.TreeEntry) {
			return nil, syscall.ENOTDIR
		}
		return treeFS{p}, nil
	})
}
