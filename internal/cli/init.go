package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/examples"
	"github.com/axsync/axsync/launch/agentcli"
	"github.com/axsync/axsync/manifest"
)

func (a *app) initCommand() *cobra.Command {
	var withWorkflows bool
	var agent, action string
	command := &cobra.Command{
		Use:   "init [DIR]",
		Short: "Write a small fleet that runs offline",
		Long: "Write a small fleet that needs no image, key or network. No file is overwritten.\n" +
			"Its tasks' names start with the fleet's, so it runs beside other fleets.\n" +
			"A directory with manifests gets only axsync.yaml, and a fleet only the workflows.\n" +
			"With --agent, the fleet has one task in which that CLI works on a goal, and needs a key.",
		Example: "  axsync init agents\n  axsync init --agent claude-code agents\n  axsync init --github",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			return a.initFleet(pathOf(args), agent, action, withWorkflows)
		},
	}
	command.Flags().BoolVar(&withWorkflows, "github", false, "also write GitHub workflows that plan, apply and look for drift")
	command.Flags().StringVar(&action, "action", actionPlaceholder, "with --github, the `repository` and commit of your copy of axsync")
	command.Flags().StringVar(&agent, "agent", "", "write a fleet for this `CLI`: "+strings.Join(agentcli.Names(), ", "))
	return command
}

// newFile is a file to write, by its absolute path.
type newFile struct{ path, content string }

func (a *app) initFleet(given, agent, action string, withWorkflows bool) error {
	if _, err := a.fleet.options(); err != nil {
		return err
	}
	directory, err := filepath.Abs(given)
	if err != nil {
		return err
	}
	chosen, err := chooseSample(agent)
	if err != nil {
		return err
	}
	files, root, err := a.fleetFiles(directory, chosen)
	if err != nil {
		return err
	}
	isNew := len(files) > 0
	if agent != "" && len(files) <= 1 {
		return fmt.Errorf("%s has manifests already, so nothing was written; name a new directory, or set agent.use in axsync.yaml", root)
	}
	if withWorkflows {
		workflows, err := workflowFiles(root, action)
		if err != nil {
			return err
		}
		files = append(files, workflows...)
	} else if !isNew {
		return fmt.Errorf("%s is a fleet already; nothing was written", root)
	}
	if err := a.create(files); err != nil {
		return err
	}
	if isNew {
		a.say(chosen.next, given)
	}
	if withWorkflows && action == actionPlaceholder {
		fmt.Fprintln(a.stderr, actionNote)
	}
	if withWorkflows {
		fmt.Fprintln(a.stderr, workflowsNote)
	}
	return nil
}

// fleetFiles gives none for a directory inside a fleet, whose loop would run the sample tasks.
func (a *app) fleetFiles(directory string, chosen sample) (files []newFile, root string, err error) {
	root, _, err = manifest.FindRoot(nearestExisting(directory))
	if err != nil {
		return nil, "", err
	}
	if _, err := os.Lstat(filepath.Join(root, manifest.ConfigFile)); err == nil {
		return nil, root, nil
	}
	identity, err := a.fleet.identify(manifest.Settings{}, directory)
	if identity.Fleet == exampleName && a.fleet.name == "" {
		identity.Fleet = "my-" + exampleName
	}
	naming := fmt.Sprintf("fleet: %s\n", identity.Fleet)
	// The sample's Model would become that of the tasks which are there, and widen their reach.
	if fleet, readErr := a.readFleet(directory); readErr == nil && len(fleet.desired.Loader().Objects()) > 0 {
		return []newFile{{filepath.Join(directory, manifest.ConfigFile), naming}}, directory, err
	}
	files = exampleFiles(chosen.directory, func(name, content string) newFile {
		content = strings.Replace(chosen.fill(content), "fleet: "+exampleName+"\n", naming, 1)
		return newFile{filepath.Join(directory, name), withOwnTaskNames(content, identity.Fleet)}
	})
	return files, directory, err
}

// exampleName is the name of examples/fleet, which may run on the same machine.
const exampleName = "example"

var taskName = regexp.MustCompile(`kind: Task\nmetadata:\n  name: `)

// withOwnTaskNames puts the fleet's name before each task's, since all fleets on a machine share those.
func withOwnTaskNames(manifests, fleet string) string {
	const maxPrefix = 50
	return taskName.ReplaceAllString(manifests, "${0}"+fleet[:min(len(fleet), maxPrefix)]+"-")
}

func nearestExisting(directory string) string {
	for {
		if _, err := os.Stat(directory); !errors.Is(err, fs.ErrNotExist) {
			return directory
		}
		directory = filepath.Dir(directory)
	}
}

func exampleFiles(directory string, place func(name, content string) newFile) (files []newFile) {
	// What is embedded can be read.
	entries, _ := examples.Files.ReadDir(directory)
	for _, entry := range entries {
		content, _ := examples.Files.ReadFile(directory + "/" + entry.Name())
		files = append(files, place(entry.Name(), string(content)))
	}
	return files
}

// create writes no file if one of them exists.
func (a *app) create(files []newFile) error {
	here, _ := os.Getwd()
	shown := func(file newFile) string { return strings.TrimPrefix(file.path, here+string(filepath.Separator)) }
	for _, file := range files {
		if _, err := os.Lstat(file.path); err == nil {
			return fmt.Errorf("%s exists; nothing was written", shown(file))
		}
	}
	for _, file := range files {
		if err := file.write(); err != nil {
			return err
		}
		a.say("Wrote %s", shown(file))
	}
	return nil
}

func (f newFile) write() error {
	if err := os.MkdirAll(filepath.Dir(f.path), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.WriteString(f.content)
	return errors.Join(err, file.Close())
}
