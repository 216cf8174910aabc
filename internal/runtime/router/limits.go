package router

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"slices"

	"github.com/axsync/axsync/launch"
)

const (
	limitsCondition = "LimitsEnforced"
	maxStatusBytes  = 1 << 20
)

// addUnenforced adds to each status in a runner's answer what only the runtime knows.
func addUnenforced(response *http.Response, reason string) error {
	if response.StatusCode != http.StatusOK {
		return nil
	}
	lines := bufio.NewScanner(response.Body)
	lines.Buffer(nil, maxStatusBytes)
	response.Body, response.ContentLength = &unenforced{Closer: response.Body, lines: lines, reason: reason}, -1
	response.Header.Del("Content-Length")
	return nil
}

type unenforced struct {
	io.Closer
	lines  *bufio.Scanner
	reason string
	unread bytes.Buffer
}

func (u *unenforced) Read(to []byte) (int, error) {
	if u.unread.Len() > 0 {
		return u.unread.Read(to)
	}
	if !u.lines.Scan() {
		return 0, cmp.Or(u.lines.Err(), io.EOF)
	}
	var status launch.Status
	if err := json.Unmarshal(u.lines.Bytes(), &status); err != nil {
		return 0, err
	}
	status.Conditions = append(
		slices.DeleteFunc(status.Conditions, func(c launch.Condition) bool { return c.Type == limitsCondition }),
		launch.Condition{Type: limitsCondition, Status: "False", Reason: "NoCgroup", Message: u.reason})
	if err := json.NewEncoder(&u.unread).Encode(status); err != nil {
		return 0, err
	}
	return u.unread.Read(to)
}
