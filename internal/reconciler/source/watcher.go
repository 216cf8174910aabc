package source

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/manifest"
)

const (
	quietPeriod = 150 * time.Millisecond
	longestWait = 5 * time.Second // after the first change, however busy the directory stays
)

// decidingNames have a say in which other files are read.
var decidingNames = []string{".git", ".gitignore", ".gitattributes", manifest.HomeMarker}

// watcher collects the paths that change under one directory, for as long as no event is lost.
type watcher struct {
	path     string // as given: its last element may be a link that gets swapped
	root     string // with links resolved
	identity fs.FileInfo
	answers  *answers
	notify   *fsnotify.Watcher
	hints    chan<- struct{}
	lost     atomic.Bool
	running  sync.WaitGroup

	mu          sync.Mutex
	taken       bool
	watched     map[string]bool
	changed     map[string]bool
	first, last time.Time // of the events since take
}

func newWatcher(path string, hints chan<- struct{}) (*watcher, error) {
	root, err := realPath(path)
	if err != nil {
		return nil, err
	}
	identity, err := os.Stat(root)
	if err != nil {
		return nil, err
	}
	if !identity.IsDir() {
		return nil, &fs.PathError{Op: "watch", Path: path, Err: syscall.ENOTDIR}
	}
	notify, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, fmt.Errorf("watching %s: %w", path, err)
	}
	w := &watcher{
		path: path, root: root, identity: identity, answers: newAnswers(root), notify: notify, hints: hints,
		watched: map[string]bool{}, changed: map[string]bool{},
	}
	w.running.Go(func() {
		for event := range notify.Events {
			w.record(event)
		}
	})
	// fsnotify can send an error while it holds its lock, so this reader takes none.
	w.running.Go(func() {
		for range notify.Errors {
			w.lost.Store(true)
			parallel.Wake(w.hints)
		}
	})
	_ = notify.Add(filepath.Dir(path)) // only a hint: Poll notices a replaced root by itself
	w.mu.Lock()
	err = w.watchTree(root)
	w.mu.Unlock()
	if err != nil {
		return nil, errors.Join(err, w.close())
	}
	return w, nil
}

func (w *watcher) record(event fsnotify.Event) {
	name := filepath.Clean(event.Name)
	isRoot := name == w.root || name == w.path
	relative, err := filepath.Rel(w.root, name)
	if !isRoot && (err != nil || !filepath.IsLocal(relative)) {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	defer parallel.Wake(w.hints)
	w.last = time.Now()
	if w.first.IsZero() {
		w.first = w.last
	}
	if isRoot || slices.Contains(decidingNames, filepath.Base(name)) {
		w.lost.Store(true)
		return
	}
	w.changed[relative] = true
	if event.Has(fsnotify.Rename | fsnotify.Remove) {
		w.forgetTree(name, event.Has(fsnotify.Rename))
	}
	if event.Has(fsnotify.Create) && w.watchTree(name) != nil {
		w.lost.Store(true)
	}
}

// watchTree watches each directory before listing it, so that nothing made meanwhile is missed.
func (w *watcher) watchTree(top string) error {
	checkout := sync.OnceValue(func() *checkout { return newCheckout(w.root, w.answers) })
	return filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			below, _ := filepath.Rel(w.root, path) // both are absolute
			if below != "." && (entry.Name() == ".git" || exists(filepath.Join(path, manifest.HomeMarker)) || checkout().ignores(below, true)) {
				return fs.SkipDir
			}
			w.watched[path] = true
			err = w.notify.Add(path)
		}
		switch {
		case err == nil, errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.ENOTDIR):
			return nil // its parent reports when it appears or becomes readable
		case errors.Is(err, syscall.ENOSPC):
			return fmt.Errorf("watching %s: too many directories; raise fs.inotify.max_user_watches", path)
		default:
			return fmt.Errorf("watching %s: %w", path, err)
		}
	})
}

// forgetTree drops a directory's watch. Watches below a moved one would go on reporting their old paths.
func (w *watcher) forgetTree(top string, moved bool) {
	if !w.watched[top] {
		return
	}
	if !moved {
		delete(w.watched, top)
		return
	}
	for path := range w.watched {
		if path == top || strings.HasPrefix(path, top+string(filepath.Separator)) {
			delete(w.watched, path)
			_ = w.notify.Remove(path) // the kernel may have dropped it already
		}
	}
}

func (w *watcher) activity() (first, last time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.first, w.last
}

// sound reports whether the watcher has seen every change to the directory now at its path.
func (w *watcher) sound() bool {
	current, err := os.Stat(w.path)
	return err == nil && os.SameFile(current, w.identity) && !w.lost.Load() && w.answers.hold(w.root)
}

// take returns the changes since the last call; the first call cannot know them.
func (w *watcher) take() (changed []string, whole bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, path := range slices.Sorted(maps.Keys(w.changed)) {
		if w.changedAbove(path) {
			continue
		}
		// Moves that outran their events can leave a directory unwatched.
		if err := w.watchTree(filepath.Join(w.root, path)); err != nil {
			return nil, false, err
		}
		changed = append(changed, filepath.ToSlash(path))
	}
	whole = !w.taken
	w.taken, w.changed, w.first = true, map[string]bool{}, time.Time{}
	if whole {
		return nil, true, nil
	}
	return changed, false, nil
}

func (w *watcher) changedAbove(path string) bool {
	for dir := filepath.Dir(path); dir != "."; dir = filepath.Dir(dir) {
		if w.changed[dir] {
			return true
		}
	}
	return false
}

func (w *watcher) close() error {
	defer w.running.Wait()
	return w.notify.Close()
}
