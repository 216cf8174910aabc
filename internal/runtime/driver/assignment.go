package driver

import (
	"fmt"

	"github.com/axsync/axsync/internal/runtime/ledger"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/substrate/ateapi"
)

func assignmentOf(container *ateapi.Container) (launch.Assignment, error) {
	env := map[string]string{}
	for _, variable := range container.Env {
		env[variable.Name] = variable.Value
	}
	return launch.Decode(func(name string) string { return env[name] })
}

// runOf names the run that a template is for. An actor that axsync did not make has just one.
func runOf(uid string, container *ateapi.Container) ledger.RunID {
	assignment, _ := assignmentOf(container)
	number := assignment.Occasion.Known().Number
	return ledger.RunID{Key: fmt.Sprint(uid, "/", number, "/", assignment.Run), Number: number}
}
