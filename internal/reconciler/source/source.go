// Package source presents a Git branch or a directory as a series of revisions, each an fs.FS.
package source

import (
	"context"
	"fmt"
	"io/fs"
)

const maxFileSize = 256 << 20

var errTooLarge = fmt.Errorf("the file is larger than the limit of %d MiB", maxFileSize>>20)

// Revision is one state of a source.
type Revision struct {
	// Commit and Subject are empty for a directory outside Git. For one in a work tree they describe HEAD.
	Commit, Subject string
	// FS holds the whole repository, or the directory. It is safe for concurrent use, and implements
	// fs.ReadLinkFS, fs.ReadDirFS, fs.ReadFileFS, fs.StatFS and fs.SubFS. Symbolic links are followed
	// inside its root (after Sub, the new root) and fail to open when they lead out or are absolute.
	// It stays usable beside later Polls. A directory's FS shows the files as they are now.
	FS fs.FS
	// Changed lists, sorted, the paths that differ from the revision that Poll returned before.
	// A directory stands for everything below it. A link is not listed when only its target changed.
	Changed []string
	// Whole means that Changed is unknown, so everything must be read.
	Whole bool
}

// Source yields revisions. Poll and Close are called by one goroutine at a time.
type Source interface {
	// Poll returns the current revision, and whether it differs from the last one returned.
	// An error loses nothing: the next Poll still reports every change.
	Poll(ctx context.Context) (rev Revision, moved bool, err error)
	// Hints fires when a Poll is worth making now. It may be nil.
	Hints() <-chan struct{}
	Close() error
}

type fileSystem interface {
	fs.ReadLinkFS
	fs.ReadDirFS
	fs.ReadFileFS
	fs.StatFS
	fs.SubFS
}

// unchanged is the revision as a later Poll returns it when nothing moved.
func (r Revision) unchanged() Revision {
	r.Changed, r.Whole = nil, false
	return r
}
