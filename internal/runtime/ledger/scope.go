package ledger

import (
	"encoding/json"

	"github.com/axsync/axsync/substrate/extras"
)

// inScope gives a condition on the column task, which takes the first two of scopeArgs. Each
// case has a text of its own, since SQLite uses no index for one that may choose all.
func inScope(scope *extras.Scope) string { return scopeCondition(scope, "task") }

// inScopeByBatch reads several tasks' chunks without the index, which would have them all sorted.
func inScopeByBatch(scope *extras.Scope) string { return scopeCondition(scope, "+task") }

func scopeCondition(scope *extras.Scope, amongSeveral string) string {
	const inAtespaces = ` AND (?2 IS NULL OR substr(task, 1, instr(task, '/') - 1) IN (SELECT value FROM json_each(?2)))`
	switch len(scope.GetTasks()) {
	case 0:
		return `?1 IS NULL` + inAtespaces
	case 1:
		return `task = json_extract(?1, '$[0]')` + inAtespaces
	}
	return amongSeveral + ` IN (SELECT value FROM json_each(?1))` + inAtespaces
}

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
