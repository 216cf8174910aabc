package runner

import (
	"cmp"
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
	if query.Has("tail") {
		lines, err := strconv.Atoi(query.Get("tail"))
		if err != nil || lines < 0 {
			http.Error(w, "tail must be a number of lines", http.StatusBadRequest)
			return
		}
		position = t.log.Tail(lines)
	}
	if cursor, isCursor := launch.ParseLogCursor(query.Get("from")); isCursor {
		position = t.log.Find(cursor)
	}
	cursor := t.log.CursorAt(position)
	w.Header().Set(launch.LogCursorHeader, cursor.String())
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	stream := flushingWriter{w}
	if _, err := stream.Write(nil); err != nil {
		return
	}
	// A reader that counts bytes must ask again after a gap.
	for t.log.Copy(r.Context(), stream, &cursor.Position, follow) {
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
