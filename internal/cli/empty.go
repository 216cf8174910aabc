package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
)

// A script's unset variable must not stand for every task, for none, or for the fleet that is nearest.

var errEmptyName = errors.New("the name is empty; give one")

// refuseEmpty checks the flags of those names that are given.
func refuseEmpty(names ...string) cobra.PositionalArgs {
	return func(command *cobra.Command, _ []string) error {
		for _, name := range names {
			if flag := command.Flag(name); flag.Changed && flag.Value.String() == "" {
				return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
			}
		}
		return nil
	}
}
