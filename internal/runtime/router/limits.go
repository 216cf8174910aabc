package router

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strconv"

	"github.com/axsync/axsync/launch"
)

const (
	limitsCondition = "LimitsEnforced"
	maxStatusBytes  = 1 << 20
)

// addUnenforced adds to a runner's status what only the runtime knows.
func addUnenforced(response *http.Response, reason string) error {
	if response.StatusCode != http.StatusOK {
		return nil
	}
	defer response.Body.Close()
	var status launch.Status
	if err := json.NewDecoder(io.LimitReader(response.Body, maxStatusBytes)).Decode(&status); err != nil {
		return err
	}
	status.Conditions = append(
		slices.DeleteFunc(status.Conditions, func(c launch.Condition) bool { return c.Type == limitsCondition }),
		launch.Condition{Type: limitsCondition, Status: "False", Reason: "NoCgroup", Message: reason})
	body, err := json.Marshal(status)
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	response.Header.Set("Content-Length", strconv.Itoa(len(body)))
	return err
}
