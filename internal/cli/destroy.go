package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/sync"
)

func (a *app) destroyCommand() *cobra.Command {
	var yes bool
	command := &cobra.Command{
		Use:   "destroy [PATH]",
		Short: "Delete a fleet, with the files of its tasks",
		Long: "Show what the fleet at PATH, or the one that --fleet names, has, and ask. Its tasks, their files,\n" +
			"its standing orders and its history are then gone for good. With --env, it is that environment\n" +
			"alone. A fleet that a loop follows is refused.",
		Example: "  axsync destroy --local\n  axsync destroy --local --fleet acme --env staging --yes",
		Args:    cobra.MatchAll(cobra.MaximumNArgs(1), refuseEmpty("fleet", "env")),
		RunE: func(command *cobra.Command, args []string) error {
			if slices.Contains(args, "") {
				return manifest.ErrEmptyPath
			}
			return a.destroy(command.Context(), pathOf(args), yes)
		},
	}
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return a.withTarget(command)
}

func (a *app) destroy(ctx context.Context, path string, yes bool) error {
	if err := a.target.check(); err != nil {
		return err
	}
	identity, project, err := a.fleetToDestroy(path)
	if err != nil {
		return err
	}
	connection, err := a.connect(ctx)
	if err != nil {
		return err
	}
	defer connection.close()
	if err := connection.checkWritable(); err != nil {
		return err
	}
	once := &sync.Once{Reconciler: a.reconcilerOf(connection.Target, identity.Owner())}
	once.Project = project
	dialog := a.openDialog(ctx, once, a.lock("destroy", defaultLockTimeout), yes)
	if err := dialog.end(once.Destroy(ctx)); err != nil {
		return err
	}
	a.say("Fleet %s is gone.", identity.Owner())
	return nil
}

// fleetToDestroy needs only the fleet's name, so its manifests may be broken or gone.
func (a *app) fleetToDestroy(path string) (identity plan.Identity, project sync.Project, err error) {
	if _, err := a.fleet.options(); err != nil {
		return identity, project, err
	}
	if a.fleet.name != "" && path == "." {
		identity, err = a.fleet.identify(manifest.Settings{}, "")
		return identity, project, err
	}
	fleet, err := a.readFleet(path)
	if err != nil {
		return identity, project, err
	}
	settings, isNamed := fleet.Settings()
	switch {
	case fleet.IsNarrowed():
		return identity, project, errors.New("destroy is of a whole fleet; give its root as PATH, or name it with --fleet")
	case !isNamed && a.fleet.name == "":
		return identity, project, fleet.Invalid()
	}
	project = a.projectAt(fleet.directory)
	identity, err = a.fleet.identify(settings, a.target.nameFrom(fleet.directory))
	return identity, project, err
}
