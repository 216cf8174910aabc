package durable

import (
	"context"
	"io"

	"github.com/axsync/axsync/launch"
)

// CursorAt names a position, or the oldest that is still kept.
func (l *Log) CursorAt(position int64) launch.LogCursor {
	l.mu.Lock()
	defer l.mu.Unlock()
	return launch.LogCursor{Log: l.id, Boot: l.boot, Position: min(max(position, l.older.start), l.current.end)}
}

// Find returns the position from which a reader that had come to cursor has seen nothing.
func (l *Log) Find(cursor launch.LogCursor) int64 {
	switch {
	case cursor.Log != l.id:
		return 0
	case cursor.Boot != l.boot:
		// A crash may have taken the log back to a snapshot.
		return min(cursor.Position, l.bootStart)
	}
	return cursor.Position
}

// Copy writes the log from a position to its present end, or with follow until End, and
// moves the position. It never holds the task up, so it stops early, past a gap, when what
// it was to write next is gone.
func (l *Log) Copy(ctx context.Context, to io.Writer, position *int64, follow bool) (gap bool) {
	buffer := make([]byte, blockBytes)
	for {
		l.mu.Lock()
		end, last, changed := l.current.end, l.ended || !follow, l.changed
		l.mu.Unlock()
		for *position < end {
			n, next := l.read(buffer, *position)
			if _, err := to.Write(buffer[:n]); err != nil {
				return false
			}
			*position = next
			if n == 0 {
				return true
			}
		}
		if last {
			return false
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

func (l *Log) read(buffer []byte, position int64) (n int, next int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if position < l.older.start {
		return 0, l.older.start
	}
	part := l.current
	if position < l.older.end {
		part = l.older
	}
	want := min(int64(len(buffer)), part.end-position)
	n, _ = part.file.ReadAt(buffer[:want], position-part.start)
	// A short read means that the agent cut the file. A later write would fill that with zeros too.
	clear(buffer[n:want])
	return int(want), position + want
}
