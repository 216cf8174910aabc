package runner

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"

	"github.com/axsync/axsync/launch"
)

func (t *task) serveLogs(w http.ResponseWriter, r *http.Request) {
	if t.log == nil {
		http.Error(w, t.snapshot().Message, http.StatusServiceUnavailable)
		return
	}
	query := r.URL.Query()
	follow, err := strconv.ParseBool(cmp.Or(query.Get("follow"), "false"))
	if err != nil {
		http.Error(w, "follow must be true or false", http.StatusBadRequest)
		return
	}
	var position int64
	view := &logView{to: flushingWriter{w}, log: t.log, end: -1, withTimes: query.Get("timestamps") == "true"}
	if query.Has("run") {
		number, _ := strconv.Atoi(query.Get("run"))
		var isKept bool
		if position, view.end, isKept = t.log.Span(number); !isKept {
			http.Error(w, fmt.Sprintf("run %d has no log that is kept", number), http.StatusGone)
			return
		}
		follow = follow && view.end < 0
	}
	if query.Has("tail") {
		lines, err := strconv.Atoi(query.Get("tail"))
		if err != nil || lines < 0 {
			http.Error(w, "tail must be a number of lines", http.StatusBadRequest)
			return
		}
		position = max(position, t.log.Tail(lines, view.end))
	}
	if cursor, isCursor := launch.ParseLogCursor(query.Get("from")); isCursor {
		position = max(position, t.log.Find(cursor))
	}
	cursor := t.log.CursorAt(position)
	w.Header().Set(launch.LogCursorHeader, cursor.String())
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set(launch.LogViewsHeader, "true")
	view.position = &cursor.Position
	if _, err := view.Write(nil); err != nil {
		return
	}
	// A reader that counts bytes must ask again after a gap.
	for t.log.Copy(r.Context(), view, &cursor.Position, follow) {
		if query.Has("from") {
			panic(http.ErrAbortHandler)
		}
	}
}

type flushingWriter struct{ response http.ResponseWriter }

func (f flushingWriter) Write(text []byte) (int, error) {
	n, err := f.response.Write(text)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(f.response).Flush()
}
