package source

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

var errSpecialFile = errors.New("not a regular file or directory")

// OpenDir takes one look at a directory. Its FS is a manifest.Checkout, and is usable until the
// closer is closed. Left open, its descriptor is released when it is collected.
func OpenDir(path string) (Revision, io.Closer, error) { return openDir(path, nil) }

func openDir(path string, answers *answers) (Revision, io.Closer, error) {
	physical, err := realPath(path)
	if err != nil {
		return Revision{}, nil, err
	}
	root, err := os.OpenRoot(physical)
	if err != nil {
		return Revision{}, nil, err
	}
	revision := Revision{FS: checkoutFS{newDirFS(root), newCheckout(physical, answers), "."}, Whole: true}
	// The files can be read whatever state the repository around them is in.
	if repository, _, err := OpenWorkTree(path); err == nil {
		defer repository.Close()
		revision.Commit, revision.Subject, _ = repository.Head()
	}
	return revision, root, nil
}

// dirFS adds to os.Root's file system a sub that confines links anew, and never blocks on a named pipe.
type dirFS struct {
	fs.ReadLinkFS
	root *os.Root
}

func newDirFS(root *os.Root) dirFS { return dirFS{root.FS().(fs.ReadLinkFS), root} }

func (d dirFS) open(name string) (*os.File, fs.FileInfo, error) {
	if !fs.ValidPath(name) {
		return nil, nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrInvalid}
	}
	file, err := d.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() && !info.IsDir() {
		err = &fs.PathError{Op: "open", Path: name, Err: errSpecialFile}
	}
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return file, info, nil
}

func (d dirFS) Open(name string) (fs.File, error) {
	file, _, err := d.open(name)
	if err != nil {
		return nil, err
	}
	return file, nil
}

func (d dirFS) ReadFile(name string) ([]byte, error) {
	file, info, err := d.open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info.Size() > maxFileSize {
		return nil, &fs.PathError{Op: "open", Path: name, Err: errTooLarge}
	}
	content := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	_, err = content.ReadFrom(file)
	return content.Bytes(), err
}

func (d dirFS) ReadDir(name string) ([]fs.DirEntry, error) {
	file, _, err := d.open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// What os.Root opens calls lstat for each entry that it lists. A copy of the descriptor does not.
	descriptor, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	listing := os.NewFile(uintptr(descriptor), name)
	defer listing.Close()
	entries, err := listing.ReadDir(-1)
	for i, entry := range entries {
		entries[i] = dirEntry{entry, d.ReadLinkFS, name}
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, err
}

// dirEntry keeps Info within the root.
type dirEntry struct {
	fs.DirEntry
	root fs.ReadLinkFS
	dir  string
}

func (e dirEntry) Info() (fs.FileInfo, error) { return e.root.Lstat(path.Join(e.dir, e.Name())) }

func (d dirFS) Stat(name string) (fs.FileInfo, error) { return fs.Stat(d.ReadLinkFS, name) }

// sub holds one descriptor, which os.Root releases when the result is collected.
func (d dirFS) sub(name string) (dirFS, error) {
	if info, err := d.Stat(name); err != nil {
		return dirFS{}, err
	} else if !info.IsDir() {
		return dirFS{}, &fs.PathError{Op: "open", Path: name, Err: syscall.ENOTDIR}
	}
	root, err := d.root.OpenRoot(name)
	if err != nil {
		return dirFS{}, err
	}
	return newDirFS(root), nil
}
