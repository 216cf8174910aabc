package guest

import (
	"context"
	"strconv"
	"time"

	"google.golang.org/grpc/metadata"

	"github.com/axsync/axsync/launch"
)

const (
	// returnWait is how long an attached reader has to come back after a cut.
	returnWait = 30 * time.Second
	// replayKept is how long the output of an ended process stays for such a reader.
	replayKept = time.Minute
)

// inputOffset is where a call's data begins in the input, for a client that sends data again after a cut.
func inputOffset(ctx context.Context) (offset int64, given bool) {
	for _, value := range metadata.ValueFromIncomingContext(ctx, launch.InputOffsetKey) {
		offset, err := strconv.ParseInt(value, 10, 64)
		return offset, err == nil
	}
	return 0, false
}

// writeInput leaves out what the process already has of data, which begins at offset.
func (e *execution) writeInput(data []byte, offset int64) error {
	e.writing.Lock()
	defer e.writing.Unlock()
	known := min(max(e.written-offset, 0), int64(len(data)))
	if known == int64(len(data)) {
		return nil
	}
	n, err := e.stdin.Write(data[known:])
	e.written += int64(n)
	return err
}

// attach closes the input when the last attached reader is gone for good, since a shell would wait for it.
func (e *execution) attach() (detach func()) {
	var mine int
	e.update(func() {
		e.attachments++
		mine = e.attachments
	})
	return func() {
		time.AfterFunc(returnWait, func() {
			e.update(func() {
				if e.attachments == mine {
					_ = e.stdin.Close()
				}
			})
		})
	}
}
