package source

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/axsync/axsync/manifest"
)

// checkoutFS shows a directory as a commit of it would be. What a sparse checkout leaves off the
// disk comes from HEAD, and a directory that the disk misrepresents cannot be listed.
type checkoutFS struct {
	disk     dirFS
	checkout *checkout
	// dir is the place of disk in checkout.
	dir string
}

var (
	_ fileSystem        = checkoutFS{}
	_ manifest.Checkout = checkoutFS{}
)

func (c checkoutFS) Ignores(name string, isDir bool) bool {
	return c.checkout.ignores(path.Join(c.dir, name), isDir)
}

func (c checkoutFS) Rewriter(name string, content []byte) string {
	name = path.Join(c.dir, name)
	if filter := c.checkout.attribute(filterAttribute, name); filter != "" {
		return filterAttribute + "=" + filter
	}
	if bytes.Contains(content, []byte("$Id: ")) && c.checkout.attribute(identAttribute, name) != "" {
		return identAttribute
	}
	return ""
}

// orFromHead reads a path from the disk, or from HEAD if a sparse checkout leaves it out.
func orFromHead[T any](c checkoutFS, name string, read func(fs.FS, string) (T, error)) (T, error) {
	result, err := read(c.disk, name)
	if !errors.Is(err, fs.ErrNotExist) {
		return result, err
	}
	parent := c.checkout.folder(path.Dir(path.Join(c.dir, name)))
	if !parent.tree.maySkip {
		return result, err
	}
	index, indexErr := parent.tree.index()
	if indexErr != nil {
		return result, indexErr
	}
	inTree := path.Join(parent.path, path.Base(name))
	if !index.isSkipped(inTree) && !index.aboveSkipped[inTree] {
		return result, err
	}
	head, err := parent.tree.head()
	if err != nil {
		return result, fmt.Errorf("it is not checked out, and HEAD cannot be read: %s", err.Error())
	}
	return read(head, inTree)
}

func (c checkoutFS) Open(name string) (fs.File, error)      { return orFromHead(c, name, fs.FS.Open) }
func (c checkoutFS) ReadFile(name string) ([]byte, error)   { return orFromHead(c, name, fs.ReadFile) }
func (c checkoutFS) Stat(name string) (fs.FileInfo, error)  { return orFromHead(c, name, fs.Stat) }
func (c checkoutFS) Lstat(name string) (fs.FileInfo, error) { return orFromHead(c, name, fs.Lstat) }
func (c checkoutFS) ReadLink(name string) (string, error)   { return orFromHead(c, name, fs.ReadLink) }

func (c checkoutFS) Sub(name string) (fs.FS, error) {
	disk, err := c.disk.sub(name)
	if err != nil {
		return nil, err
	}
	return checkoutFS{disk, c.checkout, path.Join(c.dir, name)}, nil
}

// Close releases the descriptor of a Sub before it is collected.
func (c checkoutFS) Close() error { return c.disk.root.Close() }

func (c checkoutFS) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := c.disk.ReadDir(name)
	if errors.Is(err, fs.ErrNotExist) {
		_, err = c.Lstat(name)
	} else if err == nil && (len(entries) == 0 || holds(entries, ".git")) {
		err = c.checkout.submoduleProblem(path.Join(c.dir, name))
	}
	if err == nil {
		entries, err = c.checkout.folder(path.Join(c.dir, name)).complete(entries)
	}
	if _, isWorded := errors.AsType[*fs.PathError](err); err != nil && !isWorded {
		err = &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return entries, err
}

func holds(sorted []fs.DirEntry, name string) bool {
	_, found := slices.BinarySearchFunc(sorted, name, func(entry fs.DirEntry, name string) int { return strings.Compare(entry.Name(), name) })
	return found
}

// complete adds to a sorted listing what Git tracks there and has not put on the disk.
func (f *folder) complete(onDisk []fs.DirEntry) ([]fs.DirEntry, error) {
	if !f.tree.maySkip && !f.tree.ignoresCase {
		return onDisk, nil
	}
	index, err := f.tree.index()
	if err != nil {
		return nil, err
	}
	if err := f.checkCase(index, onDisk); err != nil {
		return nil, err
	}
	if !index.aboveSkipped[f.path] && !index.isSkipped(f.path) {
		return onDisk, nil
	}
	head, err := f.tree.head()
	if err != nil {
		return nil, err
	}
	committed, err := fs.ReadDir(head, f.path)
	if err != nil {
		return nil, fmt.Errorf("a part of it is not checked out, and cannot be read from HEAD: %s", err.Error())
	}
	entries := onDisk
	for _, entry := range committed {
		if name := path.Join(f.path, entry.Name()); !holds(onDisk, entry.Name()) && (index.isSkipped(name) || index.aboveSkipped[name]) {
			entries = append(entries, entry)
		}
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, nil
}

// checkCase finds a manifest that another has overwritten, on a disk that ignores case.
func (f *folder) checkCase(index *tracked, onDisk []fs.DirEntry) error {
	if !f.tree.ignoresCase {
		return nil
	}
	spelled := map[string]string{}
	for name := range index.children[f.path] {
		folded := strings.ToLower(name)
		if other := spelled[folded]; other != "" && manifest.IsYAML(name) && holds(onDisk, name) != holds(onDisk, other) {
			return fmt.Errorf("%s and %s differ only in case, and this disk holds just one of them; rename one with `git mv`", min(name, other), max(name, other))
		}
		spelled[folded] = name
	}
	return nil
}
