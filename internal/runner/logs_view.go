package runner

import (
	"bytes"
	"errors"
	"io"
	"time"

	"github.com/axsync/axsync/internal/runner/durable"
	"github.com/axsync/axsync/launch"
)

var errEndOfRun = errors.New("the rest of the log is a later run's")

// logView cuts the log at the end of a run, and puts times before its lines.
type logView struct {
	to  io.Writer
	log *durable.Log
	// position is that of the next write, and end is negative for none.
	position *int64
	end      int64

	withTimes, inLine bool
}

func (v *logView) Write(text []byte) (int, error) {
	position, length := *v.position, len(text)
	var ended error
	if v.end >= 0 && position+int64(length) >= v.end {
		text, ended = text[:max(0, v.end-position)], errEndOfRun
	}
	if v.withTimes {
		var stamped []byte
		for line := range bytes.Lines(text) {
			if !v.inLine {
				stamped = appendStamp(stamped, v.log.TimeAt(position))
			}
			stamped = append(stamped, line...)
			position, v.inLine = position+int64(len(line)), line[len(line)-1] != '\n'
		}
		text = stamped
	}
	_, err := v.to.Write(text)
	return length, errors.Join(err, ended)
}

func appendStamp(text []byte, at time.Time) []byte {
	if stamp := at.Format(time.RFC3339) + " "; !at.IsZero() && len(stamp) == launch.LogStampBytes {
		return append(text, stamp...)
	}
	return append(text, "????-??-??T??:??:??Z "...)
}
