package router

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"

	"github.com/axsync/axsync/internal/runtime/driver"
	"github.com/axsync/axsync/launch"
)

const maxStatusBytes = 1 << 20

// amendStatuses adds to each status in a runner's answer what only the runtime knows.
func amendStatuses(response *http.Response, instance driver.Instance) error {
	if response.StatusCode != http.StatusOK {
		return nil
	}
	lines := bufio.NewScanner(response.Body)
	lines.Buffer(nil, maxStatusBytes)
	response.Body, response.ContentLength = &amended{Closer: response.Body, lines: lines, instance: instance}, -1
	response.Header.Del("Content-Length")
	return nil
}

type amended struct {
	io.Closer
	lines    *bufio.Scanner
	instance driver.Instance
	unread   bytes.Buffer
}

func (a *amended) Read(to []byte) (int, error) {
	if a.unread.Len() > 0 {
		return a.unread.Read(to)
	}
	if !a.lines.Scan() {
		return 0, cmp.Or(a.lines.Err(), io.EOF)
	}
	var status launch.Status
	if err := json.Unmarshal(a.lines.Bytes(), &status); err != nil {
		return 0, err
	}
	a.instance.Amend(&status)
	if err := json.NewEncoder(&a.unread).Encode(status); err != nil {
		return 0, err
	}
	return a.unread.Read(to)
}
