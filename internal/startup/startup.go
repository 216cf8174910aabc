// Package startup spares a sandbox's processes the initialisation of packages that they never call.
//
// They are the same binary as the command line, and Go initialises all of a binary's packages
// before main, which takes more time and memory than the rest of a task's start. This package
// imports so little that its turn comes first, and it marks the others as done.
//
// The marks are the linker's symbols PACKAGE..inittask, whose first word is a state. If a
// release of Go names them otherwise, the variables here are ordinary ones, and starts are slower.
package startup

import (
	"os"
	"path"
)

//go:generate env AXSYNC_TEST_UPDATE=1 go test -count=1 -run TestTheTableIsCurrent .

// The names under which the binary is executed. Importing the packages that define them would put this one's turn off.
const (
	runnerName = "ax-task-runner"
	initName   = "axsync-sandbox-init"
)

const initialised = 2

// IsRunner reports whether this process is a task's runner, in which only that package works.
func IsRunner() bool { return len(os.Args) > 0 && path.Base(os.Args[0]) == runnerName }

func init() {
	switch {
	case IsRunner():
		skip(forNeither)
	case len(os.Args) > 0 && os.Args[0] == initName:
		skip(forNeither)
		skip(forRunner)
	}
}

func skip(states []*uint32) {
	for _, state := range states {
		*state = initialised
	}
}
