package source

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/axsync/axsync/internal/parallel"
)

// Dir is a Source that watches a directory.
type Dir struct {
	path    string
	hints   chan struct{}
	watcher *watcher
	last    Revision
}

var _ Source = (*Dir)(nil)

// WatchDir watches a directory and everything below it, except .git and what Git ignores.
func WatchDir(path string) (*Dir, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	dir := &Dir{path: absolute, hints: make(chan struct{}, 1)}
	if dir.watcher, err = newWatcher(absolute, dir.hints); err != nil {
		return nil, err
	}
	return dir, nil
}

// Hints fires when files have changed. The Poll that follows waits for the writing to end.
func (d *Dir) Hints() <-chan struct{} { return d.hints }

// Poll waits until the directory is quiet, and returns what changed. A new HEAD alone is a move too.
func (d *Dir) Poll(ctx context.Context) (Revision, bool, error) {
	if err := d.settle(ctx); err != nil {
		return Revision{}, false, err
	}
	if err := d.renewWatcher(); err != nil {
		return Revision{}, false, err
	}
	revision, open, err := openDir(d.path, d.watcher.answers)
	if err != nil {
		return Revision{}, false, err
	}
	if revision.Changed, revision.Whole, err = d.watcher.take(); err != nil {
		return Revision{}, false, errors.Join(err, open.Close())
	}
	if !revision.Whole && len(revision.Changed) == 0 && revision.Commit == d.last.Commit {
		return d.last.unchanged(), false, open.Close()
	}
	// Another goroutine may still read the last revision. Its descriptor is released when it is collected.
	d.last = revision
	return revision, true, nil
}

// settle waits for a quiet period in which git is not writing the work tree either.
func (d *Dir) settle(ctx context.Context) error {
	for {
		first, last := d.watcher.activity()
		if time.Since(first) >= longestWait || time.Since(last) >= quietPeriod && !d.gitIsBusy() {
			return ctx.Err()
		}
		if err := parallel.Pause(ctx, quietPeriod/10); err != nil {
			return err
		}
	}
}

func (d *Dir) gitIsBusy() bool {
	repository, _, err := OpenWorkTree(d.path)
	if err != nil {
		return false
	}
	defer repository.Close()
	_, err = os.Stat(filepath.Join(repository.store.gitDir, "index.lock"))
	return err == nil
}

// renewWatcher starts over if events were lost, Git now sees other files, or the path names another directory.
func (d *Dir) renewWatcher() error {
	if d.watcher.sound() {
		return nil
	}
	fresh, err := newWatcher(d.path, d.hints)
	if err != nil {
		return err
	}
	stale := d.watcher
	d.watcher = fresh
	return stale.close()
}

// Close stops watching.
func (d *Dir) Close() error { return d.watcher.close() }
