package substrate

import (
	"bufio"
	"errors"
	"io"

	"github.com/axsync/axsync/launch"
)

// copyStamped copies an answer whose lines have times, and counts only the log's own bytes.
// A line that an earlier answer began gets no second time.
func (l *LogReader) copyStamped(to io.Writer, body io.Reader) (copied int64, err error) {
	from := bufio.NewReader(body)
	for needsStamp := true; err == nil; {
		var stamp, part []byte
		if needsStamp {
			stamp = make([]byte, launch.LogStampBytes)
			if _, err = io.ReadFull(from, stamp); err != nil {
				break
			}
		}
		part, err = from.ReadSlice('\n')
		needsStamp = err == nil
		if errors.Is(err, bufio.ErrBufferFull) {
			err = nil
		}
		if len(part) == 0 {
			continue
		}
		if l.inLine {
			stamp = nil
		}
		if _, err := to.Write(append(stamp, part...)); err != nil {
			return copied, err
		}
		copied, l.inLine = copied+int64(len(part)), !needsStamp
	}
	if errors.Is(err, io.EOF) {
		return copied, nil
	}
	return copied, err
}
