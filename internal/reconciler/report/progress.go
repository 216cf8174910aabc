package report

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/axsync/axsync/internal/display"
)

// Progress shows how far a long apply has come, and nothing of a short one. On a terminal
// it is one line that changes; in a log, a line now and then.
type Progress struct {
	out        io.Writer
	isTerminal bool

	mutex sync.Mutex
	next  time.Time
	drawn bool
}

// NewProgress starts the clock.
func NewProgress(out io.Writer) *Progress {
	p := &Progress{out: out, isTerminal: IsTerminal(out)}
	p.next = time.Now().Add(p.interval())
	return p
}

func (p *Progress) interval() time.Duration {
	if p.isTerminal {
		return 200 * time.Millisecond
	}
	return 5 * time.Second
}

// Set may be called from any goroutine.
func (p *Progress) Set(done, total int) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if time.Now().Before(p.next) {
		return
	}
	p.next, p.drawn = time.Now().Add(p.interval()), true
	end := "\n"
	if p.isTerminal {
		end = "\r"
	}
	fmt.Fprintf(p.out, "Applying: %d of %s%s", done, display.Count(total, "task"), end)
}

// Stop clears the line.
func (p *Progress) Stop() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.drawn && p.isTerminal {
		fmt.Fprint(p.out, "\x1b[K")
	}
}
