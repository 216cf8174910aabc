package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/reconciler/aximport"
)

func (a *app) importCommand() *cobra.Command {
	var from redisFlags
	var kubeContext string
	command := &cobra.Command{
		Use:   "import --ax-redis URL [DIR]",
		Short: "Turn an AX v0.3 installation into a fleet directory",
		Long: "Read AX's Redis, write its objects into DIR, and list what will behave differently.\n" +
			"It writes nothing to Redis, overwrites no file, and keeps secrets out of the files.",
		Example: "  axsync import --ax-redis redis://127.0.0.1:6379 --fleet acme fleet",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			objects, err := a.readAX(command.Context(), from, kubeContext)
			if err != nil {
				return err
			}
			return a.writeImport(objects, pathOf(args))
		},
	}
	from.register(command.Flags(), "ax-redis", "AX's Redis")
	command.Flags().StringVar(&kubeContext, "context", "", "reach a Service in --ax-redis through this kubeconfig `context`")
	return command
}

func (a *app) readAX(ctx context.Context, from redisFlags, kubeContext string) ([]aximport.Stored, error) {
	if from.url == "" {
		return nil, errors.New("import needs --ax-redis URL")
	}
	if _, err := a.fleet.options(); err != nil {
		return nil, err
	}
	var c connection
	defer c.close()
	if kubeContext != "" {
		if err := c.openCluster(kubeContext); err != nil {
			return nil, err
		}
	}
	client, address, err := from.through(c.dial).Reader()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	objects, err := aximport.Read(ctx, client, a.fleet.atespace)
	if err == nil && len(objects) == 0 {
		err = errors.New("it holds no object of AX v0.3; check the database's number, and -a")
	}
	if err != nil {
		return nil, fmt.Errorf("AX's Redis at %s: %w", address, err)
	}
	return objects, nil
}

func (a *app) writeImport(objects []aximport.Stored, dir string) error {
	fleet, err := aximport.Convert(cmp.Or(a.fleet.name, "ax"), objects)
	if err != nil {
		return err
	}
	if err := fleet.Write(dir); err != nil {
		return err
	}
	var lines []string
	for _, note := range fleet.Notes {
		lines = append(lines, fmt.Sprintf("%s %s/%s: %s", note.Kind, note.Atespace, note.Name, note.Message))
	}
	lines = append(lines, "",
		"Every task starts anew, with an empty /workspace, and ends when its command does.",
		"One with no limits gets 1 CPU and 512Mi. GEMINI_API_KEY is no longer set from a Secret: that takes a Model.")
	if len(fleet.Variables) > 0 {
		lines = append(lines, "The secrets are in no file. Export them, and give each command that reads the fleet: --var "+strings.Join(fleet.Variables, " --var "))
	}
	return a.printLines(fleet, append(lines, fmt.Sprintf("Imported %d of %s into %s.", fleet.Imported, display.Count(len(objects), "object"), dir)))
}
