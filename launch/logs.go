package launch

import "fmt"

// LogCursorHeader holds the LogCursor at which an answer from LogsPath begins. With the bytes
// received since, it makes the value of ?from= for going on there.
const LogCursorHeader = "Axsync-Log-Cursor"

// LogCursor is a place in a task's log that holds across restarts.
type LogCursor struct {
	// Log changes when the log begins anew, and Boot with each start of the runner.
	Log, Boot uint64
	Position  int64
}

func (c LogCursor) String() string { return fmt.Sprintf("%d.%d.%d", c.Log, c.Boot, c.Position) }

// ParseLogCursor undoes String.
func ParseLogCursor(text string) (c LogCursor, isCursor bool) {
	_, err := fmt.Sscanf(text, "%d.%d.%d", &c.Log, &c.Boot, &c.Position)
	return c, err == nil
}

const (
	// LogViewsHeader is in the answer of a runner that knows ?run= and ?timestamps=.
	LogViewsHeader = "Axsync-Log-Views"
	// LogStampBytes is the length of what ?timestamps=true puts at the start of the answer and of each further line.
	LogStampBytes = len("2006-01-02T15:04:05Z ")
)
