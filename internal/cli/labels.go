package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
)

// labels select tasks in place of a name. A task must have them all.
type labels map[string]string

func (l *labels) Type() string { return "KEY=VALUE" }

func (l *labels) Set(text string) error {
	for pair := range strings.SplitSeq(text, ",") {
		key, value, isPair := strings.Cut(pair, "=")
		if !isPair || key == "" || strings.HasSuffix(key, "!") || strings.HasPrefix(value, "=") {
			return errors.New("write KEY=VALUE, and several with commas between them")
		}
		if earlier, isGiven := (*l)[key]; isGiven && earlier != value {
			return fmt.Errorf("no task can have two values of %s", key)
		}
		if *l == nil {
			*l = labels{}
		}
		(*l)[key] = value
	}
	return nil
}

func (l *labels) String() string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(*l)) {
		pairs = append(pairs, key+"="+(*l)[key])
	}
	return strings.Join(pairs, ",")
}

func (l labels) match(of map[string]string) bool {
	for key, wanted := range l {
		if value, has := of[key]; !has || value != wanted {
			return false
		}
	}
	return true
}

// withLabels lets -l stand in for a task's name among a command's arguments.
func (a *app) withLabels(command *cobra.Command) *cobra.Command {
	command.Flags().VarP(&a.labels, "selector", "l", "choose by label, in place of a task's name; repeatable")
	if check := command.Args; check != nil {
		command.Args = func(command *cobra.Command, args []string) error {
			if err := check(command, args); err == nil || len(a.labels) == 0 {
				return err
			}
			return check(command, append([]string{""}, args...))
		}
	}
	return command
}

func (a *app) eachWithLabels(commands ...*cobra.Command) []*cobra.Command {
	for _, command := range commands {
		a.withLabels(command)
	}
	return commands
}

// taskArgument accepts `NAME` and, as ax does, `task NAME`. With -l it gives "".
func (a *app) taskArgument(args []string) (string, error) {
	if len(args) > 0 {
		if kind, _ := parseKind(args[0]); kind == manifest.KindTask && (len(args) == 2 || len(a.labels) > 0) {
			args = args[1:]
		}
	}
	switch {
	case len(a.labels) > 0 && len(args) > 0:
		return "", errors.New("give a task's name or -l, not both")
	case len(a.labels) > 0:
		return "", nil
	case len(args) != 1:
		return "", fmt.Errorf("give one task's name, not %s", display.Count(len(args), "argument"))
	case args[0] == "":
		return "", errEmptyName
	}
	return args[0], nil
}

// findLabelled lists the tasks that -l selects. They are at least one, and all of one fleet.
func (a *app) findLabelled(ctx context.Context, store state.Store) ([]recorded, error) {
	found, err := a.findAll(ctx, store, manifest.KindTask)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("no task had the labels %s when it was last applied", &a.labels)
	}
	if i := slices.IndexFunc(found, func(task recorded) bool { return task.owner != found[0].owner }); i >= 0 {
		return nil, fmt.Errorf("the fleets %s and %s both have such tasks; choose with --fleet and --env", found[0].owner, found[i].owner)
	}
	return found, nil
}

func (a *app) findOneLabelled(ctx context.Context, store state.Store, kind manifest.Kind, name string) (recorded, error) {
	if name != "" || kind != manifest.KindTask {
		return recorded{}, errors.New("-l chooses among tasks, in place of a name")
	}
	found, err := a.findLabelled(ctx, store)
	if err != nil {
		return recorded{}, err
	}
	if len(found) > 1 {
		return recorded{}, fmt.Errorf("this command takes one task, and %d have the labels %s, such as %s and %s", len(found), &a.labels, found[0].Name, found[1].Name)
	}
	return found[0], nil
}
