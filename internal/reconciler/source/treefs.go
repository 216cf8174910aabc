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

// treeFS is a Git tree as a file system.
type treeFS struct {
	store objects
	root  plumbing.Hash
}

var _ fileSystem = treeFS{}

// walk finds the entry at a valid path. Links on the way are followed, and the last one if follow is set.
func (t treeFS) walk(name string, follow bool) (object.TreeEntry, error) {
	var none object.TreeEntry
	trail := append(make([]object.TreeEntry, 0, 8), object.TreeEntry{Mode: filemode.Dir, Hash: t.root})
	for parts, links := strings.Split(name, "/"), 0; len(parts) > 0; {
		part, here := parts[0], trail[len(trail)-1]
		parts = parts[1:]
		switch {
		case here.Mode != filemode.Dir:
			return none, syscall.ENOTDIR
		case part == "." || part == "":
			continue
		case part == ".." && len(trail) == 1:
			return none, errLeadsOut
		case part == "..":
			trail = trail[:len(trail)-1]
			continue
		}
		entry, err := t.child(here, part)
		if err != nil {
			return none, err
		}
		if entry.Mode != filemode.Symlink || len(parts) == 0 && !follow {
			trail = append(trail, entry)
			continue
		}
		if links++; links > maxLinks {
			return none, syscall.ELOOP
		}
		target, err := t.linkTarget(entry)
		if err != nil {
			return none, err
		}
		if path.IsAbs(target) {
			return none, errLeadsOut
		}
		parts = append(strings.Split(target, "/"), parts...)
	}
	return trail[len(trail)-1], nil
}

func (t treeFS) child(dir object.TreeEntry, name string) (object.TreeEntry, error) {
	tree, err := t.store.tree(dir.Hash)
	if err != nil {
		return object.TreeEntry{}, err
	}
	entry, found := tree.find(name)
	if !found {
		return entry, fs.ErrNotExist
	}
	return entry, nil
}

func (t treeFS) linkTarget(link object.TreeEntry) (string, error) {
	const maxTarget = 4096
	if link.Mode != filemode.Symlink {
		return "", fs.ErrInvalid
	}
	target, err := t.store.blob(link.Hash)
	if len(target) > maxTarget {
		return "", syscall.ENAMETOOLONG
	}
	return string(target), err
}

// visit applies use to the entry at name, and words any failure as the fs package does.
func visit[T any](t treeFS, op, name string, follow bool, use func(object.TreeEntry) (T, error)) (T, error) {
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
	return visit(t, "open", name, true, func(entry object.TreeEntry) (fs.File, error) {
		if entry.Mode != filemode.Dir {
			return &treeFile{treeEntry: treeEntry{t.store, entry}}, nil
		}
		entries, err := t.list(entry)
		return &treeDir{treeEntry{t.store, entry}, entries}, err
	})
}

func (t treeFS) ReadFile(name string) ([]byte, error) {
	return visit(t, "open", name, true, func(entry object.TreeEntry) ([]byte, error) {
		if entry.Mode == filemode.Dir {
			return nil, syscall.EISDIR
		}
		return t.store.blob(entry.Hash)
	})
}

func (t treeFS) ReadDir(name string) ([]fs.DirEntry, error) {
	return visit(t, "open", name, true, t.list)
}

func (t treeFS) Stat(name string) (fs.FileInfo, error) { return visit(t, "stat", name, true, t.info) }

func (t treeFS) Lstat(name string) (fs.FileInfo, error) {
	return visit(t, "lstat", name, false, t.info)
}

func (t treeFS) ReadLink(name string) (string, error) {
	return visit(t, "readlink", name, false, t.linkTarget)
}

func (t treeFS) Sub(name string) (fs.FS, error) {
	return visit(t, "open", name, true, func(entry object.TreeEntry) (fs.FS, error) {
		if entry.Mode != filemode.Dir {
			return nil, syscall.ENOTDIR
		}
		return treeFS{t.store, entry.Hash}, nil
	})
}

func (t treeFS) info(entry object.TreeEntry) (fs.FileInfo, error) {
	return treeEntry{t.store, entry}.Info()
}

func (t treeFS) list(dir object.TreeEntry) ([]fs.DirEntry, error) {
	if dir.Mode != filemode.Dir {
		return nil, syscall.ENOTDIR
	}
	tree, err := t.store.tree(dir.Hash)
	if err != nil {
		return nil, err
	}
	if merged, isMerge := t.store.(*merge); isMerge {
		if err := merged.spend(entryCost * len(tree.entries)); err != nil {
			return nil, err
		}
	}
	entries := make([]fs.DirEntry, len(tree.entries))
	for i, entry := range tree.entries {
		entries[i] = treeEntry{t.store, entry}
	}
	return entries, nil
}
