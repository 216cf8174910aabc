package state

import (
	"database/sql"
	"encoding/json"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
)

// Format 1, byte for byte. Every later release must read it, so never edit it.
const (
	format1Task = `{"kind":"Task","atespace":"default","name":"triage","file":"t.yaml","commit":"c1","created":"2001-09-09T01:46:40Z",` +
		`"task":{"uid":"u","template":"t","ownHash":"h","run":"r","image":"i","pinned":"p","gateway":"web","egress":"e","suspend":true,` +
		`"retired":"2001-09-09T01:46:40Z","saved":"2001-09-09T01:46:40Z","unfinished":true,"start":true,"error":"x",` +
		`"outcome":{"time":"2001-09-09T01:46:40Z","ran":true,"exitCode":42,"message":"m"},` +
		`"crash":{"time":"2001-09-09T01:46:40Z","lostSince":"2001-09-09T01:46:40Z","message":"m"}}}`
	format1Gateway = `{"kind":"Gateway","atespace":"default","name":"web","shared":{"digest":"d","egress":[{"host":"example.com","port":443,"protocol":"https"}]}}`
	format1Head    = `{"stamp":"s","commit":"c1","awaiting":{"id":"w","summary":"2 to update"},"approved":{"id":"g","by":"b"}}`
	format1Apply   = `{"time":"2001-09-09T01:46:40Z","seconds":1.5,"commit":"c1","subject":"s","by":"b","summary":"1 created","failed":1,` +
		`"changes":[{"kind":"Task","atespace":"default","name":"triage","action":"create","cause":"c","granted":["g"],"revoked":["r"],"error":"x"}],"omitted":2}`
	format1SQLite = `
PRAGMA journal_mode = WAL;
PRAGMA user_version = 1;
CREATE TABLE records (owner TEXT, key TEXT, data BLOB NOT NULL, PRIMARY KEY (owner, key));
CREATE TABLE heads (owner TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE history (owner TEXT, number INTEGER, data BLOB NOT NULL, PRIMARY KEY (owner, number));
CREATE TABLE followers (owner TEXT PRIMARY KEY, follower TEXT NOT NULL, expires_ms INTEGER NOT NULL);
CREATE TABLE sweeps (owner TEXT, atespace TEXT, round_ms INTEGER NOT NULL, PRIMARY KEY (owner, atespace));
CREATE TABLE notes (number INTEGER PRIMARY KEY, owner TEXT NOT NULL, note TEXT NOT NULL);
INSERT INTO records VALUES ('acme/prod', 'Task/default/triage', CAST('` + format1Task + `' AS BLOB));
INSERT INTO records VALUES ('acme/prod', 'Gateway/default/web', CAST('` + format1Gateway + `' AS BLOB));
INSERT INTO heads VALUES ('acme/prod', CAST('` + format1Head + `' AS BLOB));
INSERT INTO history VALUES ('acme/prod', 1, CAST('` + format1Apply + `' AS BLOB));`
	format1Redis = `
redis.call('SET', 'axsync:format', '1')
redis.call('SADD', 'axsync:owners', 'acme/prod')
redis.call('SET', 'axsync:{acme/prod}:epoch', 'E')
redis.call('HSET', 'axsync:{acme/prod}:records', 'Task/default/triage', '` + format1Task + `', 'Gateway/default/web', '` + format1Gateway + `')
redis.call('SET', 'axsync:{acme/prod}:head', '` + format1Head + `')
redis.call('LPUSH', 'axsync:{acme/prod}:history', '` + format1Apply + `')`
)

func TestSQLiteFormat(t *testing.T) {
	path := sqlitePath(t)
	db := must(sql.Open("sqlite", path))(t)
	defer db.Close()
	testFormat(t, path, func(script string) { must(db.Exec(script))(t) }, format1SQLite,
		`UPDATE records SET data = '{' WHERE key = 'Task/default/triage'`, `PRAGMA user_version = 3`)
}

func TestRedisFormat(t *testing.T) {
	url := testbed.Redis(t)
	client := open(t, url).(*redisStore).client
	testFormat(t, url, func(script string) { testbed.Check(t, client.Eval(t.Context(), script+" return 1", nil).Err()) }, format1Redis,
		`redis.call('HSET', 'axsync:{acme/prod}:records', 'Task/default/triage', 'null')`, `redis.call('SET', 'axsync:format', '3')`)
}

func testFormat(t *testing.T, target string, run func(script string), format1, damage, upgrade string) {
	const owner = "acme/prod"
	moment := time.Unix(1e9, 0)
	task := manifest.Key{Kind: manifest.KindTask, Atespace: "default", Name: "triage"}
	run(format1)
	store := open(t, target)
	t.Run("format 1 opens whole", func(t *testing.T) {
		same(t, must(store.Owners(t.Context()))(t), []Owner{owner})
		same(t, must(store.Head(t.Context(), owner))(t), Head{Stamp: "s", Applied: "c1", Approvals: Approvals{{ID: "w", Summary: "2 to update"}, {ID: "g", By: "b"}}})
		same(t, must(store.Records(t.Context(), owner))(t), byKey(
			&Record{Key: task, File: "t.yaml", Commit: "c1", Created: moment, Task: &Task{
				UID: "u", Template: "t", OwnHash: "h", Run: "r", Image: "i", Pinned: "p", Gateway: "web", EgressDigest: "e",
				Holds: hold.Set{}.With(hold.Suspended, moment).With(hold.Retired, moment).With(hold.Finished, moment).WithExitCode(42),
				Saved: moment, Intent: Intent{Kind: Change, To: Up}, Error: "x",
				Outcome: &Outcome{Time: moment, Ran: true, ExitCode: 42, Message: "m"},
				Crash:   &Crash{Time: moment, LostSince: moment, Message: "m"},
			}},
			&Record{
				Key:    manifest.Key{Kind: manifest.KindGateway, Atespace: "default", Name: "web"},
				Shared: &Shared{Digest: "d", Egress: egress.Policy{{Host: "example.com", Port: 443, Protocol: egress.HTTPS}}},
			}))
		same(t, must(store.History(t.Context(), owner, 9))(t), []Apply{{
			Time: moment, Seconds: 1.5, Origin: Origin{Commit: "c1", Subject: "s"}, By: "b", Summary: "1 created", Failed: 1, Omitted: 2,
			Changes: []AppliedChange{{Key: task, Action: "create", Cause: "c", Granted: []string{"g"}, Revoked: []string{"r"}, Error: "x"}},
		}})
	})
	t.Run("it is the same once it has been written again", func(t *testing.T) {
		before, lease := must(store.Records(t.Context(), owner))(t), acquire(t, store, owner)
		testbed.Check(t, lease.Write(t.Context(), Batch{Put: slices.Collect(maps.Values(before))}))
		testbed.Check(t, lease.Release(t.Context()))
		same(t, must(store.Records(t.Context(), owner))(t), before)
	})
	t.Run("a damaged record is named", func(t *testing.T) {
		run(damage)
		_, err := store.Records(t.Context(), owner)
		wantError(t, err, "record Task/default/triage of fleet acme/prod")
		_, err = store.Lookup(t.Context(), owner, []manifest.Key{task})
		wantError(t, err, "record Task/default/triage of fleet acme/prod")
	})
	t.Run("a newer format is neither opened nor written", func(t *testing.T) {
		run(upgrade)
		_, err := openTarget(t.Context(), target)
		wantError(t, err, "upgrade axsync")
		wantError(t, acquire(t, store, owner).Write(t.Context(), Batch{Head: &Head{}}), "upgrade axsync")
	})
}

func TestEachFlagOfFormat1BecomesAHoldOrAnIntent(t *testing.T) {
	moment, rules := time.Unix(1e9, 0).UTC(), egress.Policy{{Host: "a.example.com", Port: 443, Protocol: egress.Passthrough}}
	for text, want := range map[string]Task{
		`{}`:                          {},
		`{"start":true,"wasUp":true}`: {Intent: Intent{Kind: Upkeep, From: Up, To: Up}},
		`{"cut":true}`:                {Intent: Intent{Kind: Upkeep, Cut: true}},
		`{"halt":{"commit":"c","target":"t","reason":"r"}}`:                {Halt: &Halt{Target: "t", Reason: "r"}},
		`{"unfinished":true,"admitted":"a","fallback":{"template":"old"}}`: {Intent: Intent{Kind: Change, Target: "a", Fallback: &Fallback{Template: "old"}}},
		`{"outcome":{"time":"2001-09-09T01:46:40Z"}}`:                      {Outcome: &Outcome{Time: moment}, Holds: hold.Set{}.With(hold.Finished, moment)},
		`{"quarantine":{"time":"2001-09-09T01:46:40Z","reason":"odd","wasAsleep":true,"resumable":true,"egress":[{"host":"a.example.com","port":443,"protocol":"tls"}]}}`: {
			Holds: hold.Set{}.With(hold.Quarantined, moment), Why: map[hold.Reason]string{hold.Quarantined: "odd"},
			Quarantine: &Quarantine{WasAsleep: true, Resumable: true, Egress: rules},
		},
	} {
		for range 2 { // As format 1 has it, and as it is written now.
			records := must(decodePage("acme", []row{{"Task/default/a", []byte(`{"kind":"Task","atespace":"default","name":"a","task":` + text + `}`)}}))(t)
			same(t, *records[0].Task, want)
			text = string(must(json.Marshal(records[0].Task))(t))
		}
	}
}
