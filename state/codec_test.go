package state

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/lifecycle/hold"
)

// Records are written by one library and read by another.
func TestEveryFieldOfARecordIsReadAsTheStandardDecoderReadsIt(t *testing.T) {
	testbed.EachField(func(path string, _, record *Record) {
		record.File += " <\u2028é\"\\😀\xff"
		record.Created = time.Unix(1, 2).UTC()
		record.Task.Holds = record.Task.Holds.With(hold.Retired, record.Created)
		// A request rule has no field to fill, and must not be empty.
		data := bytes.ReplaceAll(must(json.Marshal(record))(t), []byte(`[""]`), []byte(`["GET /a"]`))
		var want storedRecord
		testbed.Check(t, json.Unmarshal(data, &want))
		got := must(decodePage("acme", []row{{storedKey(record.Key), data}}))(t)
		if !reflect.DeepEqual(got[0], want.current()) {
			t.Errorf("%s: got %+v from %s", path, got[0], data)
		}
		for _, cut := range []int{0, len(data) / 2, len(data) - 1} {
			if _, err := decodePage("acme", []row{{storedKey(record.Key), data[:cut]}}); err == nil {
				t.Errorf("%s: the first %d bytes passed for a record", path, cut)
			}
		}
	})
}
