package substrate

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/manifest"
)

// maxStoredLog bounds what an agent can make us read of a log that is not followed.
const maxStoredLog = 64 << 20

// LogReader reads a task's log in as many requests as it takes, each from where the last ended.
type LogReader struct {
	Router *Router
	Key    manifest.Key
	// Tail is the number of lines before the end at which to begin, or negative for all.
	Tail int
	// Run is zero for all runs.
	Run        int
	Timestamps bool

	inLine  bool
	cursor  launch.LogCursor
	resumes bool
	answers int
}

// CanGoOn is false once a runner of the first release has answered, which names no place in its log.
func (l *LogReader) CanGoOn() bool { return l.answers == 0 || l.resumes }

// Answers counts the requests that a runner has answered, in whole or in part.
func (l *LogReader) Answers() int { return l.answers }

// Read copies what is new, and with follow goes on until the answer ends.
func (l *LogReader) Read(ctx context.Context, to io.Writer, follow bool) error {
	query := url.Values{"follow": {strconv.FormatBool(follow)}, "from": {""}}
	if l.resumes {
		query.Set("from", l.cursor.String())
	} else if l.Tail >= 0 {
		query.Set("tail", strconv.Itoa(l.Tail))
	}
	if l.Run > 0 {
		query.Set("run", strconv.Itoa(l.Run))
	}
	query.Set("timestamps", strconv.FormatBool(l.Timestamps))
	response, err := l.Router.ask(ctx, http.MethodGet, l.Key, launch.LogsPath+"?"+query.Encode())
	if err != nil {
		return explainRefusal(err)
	}
	defer response.Body.Close()
	if (l.Run > 0 || l.Timestamps) && response.Header.Get(launch.LogViewsHeader) == "" {
		return ErrOldRunner
	}
	l.answers++
	l.cursor, l.resumes = launch.ParseLogCursor(response.Header.Get(launch.LogCursorHeader))
	var body io.Reader = response.Body
	if !follow {
		body = io.LimitReader(body, maxStoredLog)
	}
	copyBody := io.Copy
	if l.Timestamps {
		copyBody = l.copyStamped
	}
	copied, err := copyBody(to, body)
	l.cursor.Position += copied
	return err
}
