package source

import (
	"bytes"
	"io"
	"io/fs"
	"syscall"
	"time"

	"github.com/go-git/go-git/v5/plumbing/object"
)

// treeEntry is an fs.DirEntry, and the part that open files and directories share.
type treeEntry struct {
	store objects
	entry object.TreeEntry
}

func (e treeEntry) Name() string               { return e.entry.Name }
func (e treeEntry) IsDir() bool                { return isDir(e.entry) }
func (e treeEntry) Type() fs.FileMode          { return fileMode(e.entry.Mode).Type() }
func (e treeEntry) Stat() (fs.FileInfo, error) { return e.Info() }
func (e treeEntry) Close() error               { return nil }

func (e treeEntry) Info() (fs.FileInfo, error) {
	if e.IsDir() {
		return treeInfo{e, 0}, nil
	}
	size, err := e.store.blobSize(e.entry.Hash)
	if err != nil {
		return nil, err
	}
	return treeInfo{e, size}, nil
}

type treeInfo struct {
	treeEntry
	size int64
}

func (i treeInfo) Size() int64        { return i.size }
func (i treeInfo) Mode() fs.FileMode  { return fileMode(i.entry.Mode) }
func (i treeInfo) ModTime() time.Time { return time.Time{} }
func (i treeInfo) Sys() any           { return nil }

// treeFile loads its blob at the first Read, so a caller can refuse it by size.
type treeFile struct {
	treeEntry
	content *bytes.Reader
}

func (f *treeFile) Read(buffer []byte) (int, error) {
	if f.content == nil {
		content, err := f.store.blob(f.entry.Hash)
		if err != nil {
			return 0, &fs.PathError{Op: "read", Path: f.Name(), Err: err}
		}
		f.content = bytes.NewReader(content)
	}
	return f.content.Read(buffer)
}

type treeDir struct {
	treeEntry
	unread []fs.DirEntry
}

func (d *treeDir) Read([]byte) (int, error) {
	return 0, &fs.PathError{Op: "read", Path: d.Name(), Err: syscall.EISDIR}
}

func (d *treeDir) ReadDir(count int) ([]fs.DirEntry, error) {
	if count > 0 && len(d.unread) == 0 {
		return nil, io.EOF
	}
	if count <= 0 || count > len(d.unread) {
		count = len(d.unread)
	}
	entries := d.unread[:count:count]
	d.unread = d.unread[count:]
	return entries, nil
}
