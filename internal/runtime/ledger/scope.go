package ledger

import (
	"encoding/json"

	"github.com/axsync/axsync/substrate/extras"
)

// inScope is a condition on the column task, which takes the first two of scopeArgs.
const inScope = `(?1 IS NULL OR task IN (SELECT value FROM json_each(?1)))
	AND (?2 IS NULL OR substr(task, 1, instr(task, '/') - 1) IN (SELECT value FROM json_each(?2)))`

func scopeArgs(scope *extras.Scope, more ...any) []any {
	return append([]any{jsonList(scope.GetTasks()), jsonList(scope.GetAtespaces())}, more...)
}

func jsonList(names []string) any {
	if len(names) == 0 {
		return nil
	}
	encoded, _ := json.Marshal(names) // strings always encode
	return string(encoded)
}
