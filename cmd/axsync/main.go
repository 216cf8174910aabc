// Command axsync runs a fleet of AI agents from Git.
package main

import (
	"os"

	"github.com/axsync/axsync/internal/cli"
	"github.com/axsync/axsync/internal/runner"
	"github.com/axsync/axsync/internal/startup"
)

func main() {
	if startup.IsRunner() {
		os.Exit(runner.Main(os.Args[1:]))
	}
	os.Exit(cli.Main())
}
