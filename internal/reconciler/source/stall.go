package source

import (
	"context"
	"fmt"
	"io"
	"time"
)

// patience is how long a transfer may stand still. One that moves has no time limit.
type patience struct {
	// silence is for any byte. While a server prepares a pack it sends a sign of life every five seconds.
	silence time.Duration
	// preparing is for a byte of the pack itself.
	preparing time.Duration
}

var defaultPatience = patience{silence: 20 * time.Second, preparing: 5 * time.Minute}

// stallTimer ends a transfer in which no byte arrives for some time.
type stallTimer struct {
	*time.Timer
	limit time.Duration
}

func newStallTimer(limit time.Duration, awaited string, cancel context.CancelCauseFunc) stallTimer {
	return stallTimer{time.AfterFunc(limit, func() { cancel(stallError{limit, awaited}) }), limit}
}

type stallError struct {
	limit   time.Duration
	awaited string
}

func (e stallError) Error() string {
	return fmt.Sprintf("the server sent %s for %s, so the transfer was cut", e.awaited, e.limit)
}

func (stallError) Unwrap() error { return context.DeadlineExceeded }

// watch returns a reader whose bytes start the timer anew.
func (t stallTimer) watch(reader io.Reader) io.Reader { return io.TeeReader(reader, t) }

func (t stallTimer) Write(arrived []byte) (int, error) {
	t.restart()
	return len(arrived), nil
}

func (t stallTimer) restart() { t.Reset(t.limit) }
