package durable

import (
	"cmp"
	"io"
	"math/rand/v2"
	"os"
	"sync"

	"github.com/axsync/axsync/internal/filetree"
)

const (
	// LogFileBytes is the size at which the log moves on to its other file.
	LogFileBytes = 4 << 20

	currentLog = "output.log"
	olderLog   = "output.log.1"
	originName = "log.json"
	blockBytes = 32 << 10
)

// Log is a task's output, in two rotating files. Positions count from the first byte
// that was ever written, so they hold across rotations and restarts.
type Log struct {
	store    Store
	id, boot uint64
	// bootStart is where this boot's output begins.
	bootStart int64

	mu             sync.Mutex
	older, current segment
	marks          []mark
	// times is the file of the marks, and nil if it could not be made.
	times   *os.File
	runs    []runStart
	ended   bool
	changed chan struct{}
}

// logOrigin names a log, and gives the position of its oldest byte that is kept.
type logOrigin struct {
	ID    uint64 `json:"id"`
	Start int64  `json:"start"`
}

// A segment's file stays open, so the log still works after the agent removes it.
type segment struct {
	file       *os.File
	start, end int64
}

// OpenLog continues the store's log.
func OpenLog(store Store) (*Log, error) {
	origin, _ := Load[logOrigin](store, originName)
	l := &Log{store: store, id: cmp.Or(origin.ID, rand.Uint64()), boot: rand.Uint64(), changed: make(chan struct{})}
	l.older = segment{nil, origin.Start, origin.Start}
	if file, size, err := openRegular(store.Path(olderLog), os.O_RDONLY); err == nil {
		l.older = segment{file, origin.Start, origin.Start + min(size, LogFileBytes)}
	}
	file, size, err := openRegular(store.Path(currentLog), os.O_RDWR)
	if err != nil {
		file, err = l.create()
	}
	l.current = segment{file, l.older.end, l.older.end + min(size, LogFileBytes)}
	l.bootStart = l.current.end
	l.saveOrigin()
	l.loadMarks()
	return l, err
}

// saveOrigin may fail, and a follower then sees lines twice after a restart.
func (l *Log) saveOrigin() { _ = Jot(l.store, originName, logOrigin{l.id, l.older.start}) }

func (l *Log) create() (*os.File, error) {
	if err := filetree.Remove(l.store.Path(currentLog)); err != nil {
		return nil, err
	}
	file, _, err := openRegular(l.store.Path(currentLog), os.O_RDWR|os.O_CREATE|os.O_EXCL)
	return file, err
}

// Write appends to the log.
func (l *Log) Write(text []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.notify()
	if l.current.end-l.current.start+int64(len(text)) > LogFileBytes {
		if err := l.rotate(); err != nil {
			return 0, err
		}
	}
	l.markTime()
	n, err := l.current.file.WriteAt(text, l.current.end-l.current.start)
	l.current.end += int64(n)
	return n, err
}

// EndLine keeps what comes next off a line that an earlier process left unfinished. It is called while nothing else writes.
func (l *Log) EndLine() {
	last := []byte{'\n'}
	if size := l.current.end - l.current.start; size > 0 {
		_, _ = l.current.file.ReadAt(last, size-1)
	}
	if last[0] != '\n' {
		_, _ = l.Write([]byte{'\n'}) // On a full disk the lines are joined.
	}
}

func (l *Log) rotate() error {
	if err := l.store.repair(); err != nil {
		return err
	}
	// Either file may be gone or replaced; the open ones are what readers get.
	_ = filetree.Remove(l.store.Path(olderLog))
	_ = os.Rename(l.store.Path(currentLog), l.store.Path(olderLog))
	file, err := l.create()
	if err != nil {
		return err
	}
	if l.older.file != nil {
		_ = l.older.file.Close()
	}
	l.older, l.current = l.current, segment{file, l.current.end, l.current.end}
	l.saveOrigin()
	return nil
}

// Restore puts back the files that the agent removed, from those that are still open. It does what it can.
func (l *Log) Restore() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, part := range map[string]*segment{olderLog: &l.older, currentLog: &l.current} {
		if _, err := os.Lstat(l.store.Path(name)); part.file == nil || err == nil || l.store.repair() != nil {
			continue
		}
		text, _ := io.ReadAll(io.NewSectionReader(part.file, 0, part.end-part.start))
		if Overwrite(l.store.Path(name), text) != nil {
			continue
		}
		if file, _, err := openRegular(l.store.Path(name), os.O_RDWR); err == nil {
			_ = part.file.Close()
			part.file = file
		}
		l.saveOrigin()
	}
}

// End lets followers finish.
func (l *Log) End() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = true
	l.notify()
}

func (l *Log) notify() {
	close(l.changed)
	l.changed = make(chan struct{})
}

// Tail returns the position at which the last lines before until start. If that is negative, it is the end.
func (l *Log) Tail(lines int, until int64) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if until < 0 {
		until = l.current.end
	}
	if lines == 0 {
		return until
	}
	buffer := make([]byte, blockBytes)
	for _, part := range []segment{l.current, l.older} {
		for end := min(part.end, until); end > part.start; end -= blockBytes {
			start := max(part.start, end-blockBytes)
			n, _ := part.file.ReadAt(buffer[:end-start], start-part.start)
			for i := n - 1; i >= 0; i-- {
				if next := start + int64(i) + 1; buffer[i] == '\n' && next < until {
					if lines--; lines == 0 {
						return next
					}
				}
			}
		}
	}
	return 0
}
