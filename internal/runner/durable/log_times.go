package durable

import (
	"encoding/binary"
	"os"
	"slices"
	"sort"
	"time"

	"github.com/axsync/axsync/launch"
)

const (
	timesName     = "output.times"
	runStartsName = "log-runs.json"
	markBytes     = 16
	// maxMarks bounds the file of times. Half of them go when it is full.
	maxMarks = 1 << 17
)

// LogNames are the files of the store that hold the log.
var LogNames = []string{currentLog, olderLog, originName, timesName, runStartsName}

// mark says that the log from a position on was written in one second. Times are kept beside
// the log, so that it stays what the command wrote.
type mark struct{ Position, Second int64 }

// runStart is where the output of a run begins.
type runStart struct {
	Number   int   `json:"number"`
	Position int64 `json:"position"`
}

// loadMarks keeps what it can: a log without times is still a log.
func (l *Log) loadMarks() {
	text, _ := ReadRegular(l.store.Path(timesName), maxMarks*markBytes)
	l.marks = make([]mark, len(text)/markBytes)
	_, _ = binary.Decode(text, binary.BigEndian, l.marks)
	l.marks = slices.DeleteFunc(l.marks, func(m mark) bool { return m.Position >= l.current.end })
	l.saveMarks()
}

func (l *Log) saveMarks() {
	if l.times != nil {
		_ = l.times.Close()
	}
	text, _ := binary.Append(nil, binary.BigEndian, l.marks)
	_ = Overwrite(l.store.Path(timesName), text)
	l.times, _, _ = openRegular(l.store.Path(timesName), os.O_WRONLY|os.O_APPEND)
}

// markTime comes before each write, under the lock.
func (l *Log) markTime() {
	next := mark{l.current.end, time.Now().Unix()}
	if len(l.marks) > 0 && l.marks[len(l.marks)-1].Second == next.Second {
		return
	}
	if len(l.marks) >= maxMarks {
		l.marks = slices.Delete(l.marks, 0, maxMarks/2)
		l.saveMarks()
	}
	l.marks = append(l.marks, next)
	if l.times != nil {
		_ = binary.Write(l.times, binary.BigEndian, next)
	}
}

// TimeAt returns when a position was written, or the zero time.
func (l *Log) TimeAt(position int64) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	after := sort.Search(len(l.marks), func(i int) bool { return l.marks[i].Position > position })
	if after == 0 {
		return time.Time{}
	}
	return time.Unix(l.marks[after-1].Second, 0).UTC()
}

// EnterRun says to which run the output belongs from now on. It is called once, before any write.
func (l *Log) EnterRun(number int, isNew bool) {
	l.runs, _ = Load[[]runStart](l.store, runStartsName)
	if !isNew && len(l.runs) > 0 && l.runs[len(l.runs)-1].Number == number {
		return
	}
	if isNew {
		l.EndLine()
	}
	start := runStart{number, l.current.end}
	// The first release marked no run.
	if !isNew && len(l.runs) == 0 {
		start.Position = 0
	}
	l.runs = append(slices.DeleteFunc(l.runs, func(run runStart) bool { return run.Number >= number || run.Number <= number-launch.KeptRuns }), start)
	_ = Jot(l.store, runStartsName, l.runs) // The log is then read whole only.
}

// Span returns where a run's output lies. End is negative for the current run.
func (l *Log) Span(number int) (start, end int64, isKept bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.IndexFunc(l.runs, func(run runStart) bool { return run.Number == number })
	switch {
	case i < 0:
		return 0, 0, false
	case i == len(l.runs)-1:
		return l.runs[i].Position, -1, true
	}
	start, end = l.runs[i].Position, l.runs[i+1].Position
	return start, end, start == end || end > l.older.start
}
