package cli

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/internal/runtime/local"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
)

const completionTimeout = time.Second

// addCompletion completes each command's arguments by the words of its usage line, so a new
// command needs nothing of its own.
func (a *app) addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	eachCommand(root, func(command *cobra.Command) {
		switch {
		case command.Name() == "completion":
			command.Example = "  source <(axsync completion bash)"
		case command.HasParent() && command.Parent().Name() == "completion":
			command.Example = "  axsync completion " + command.Name()
		case !command.HasSubCommands() && command.ValidArgsFunction == nil && command.ValidArgs == nil:
			command.ValidArgsFunction = a.completeArgument
		}
		if command.LocalFlags().Lookup("gateway") != nil {
			_ = command.RegisterFlagCompletionFunc("gateway", func(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
				return a.names(command, manifest.KindGateway, typed), cobra.ShellCompDirectiveNoFileComp
			})
		}
	})
	formats := cobra.FixedCompletions([]string{"text", "json", "yaml", "markdown"}, cobra.ShellCompDirectiveNoFileComp)
	_ = root.RegisterFlagCompletionFunc("output", formats) // Only a missing flag fails.
}

func eachCommand(command *cobra.Command, visit func(*cobra.Command)) {
	visit(command)
	for _, child := range command.Commands() {
		eachCommand(child, visit)
	}
}

func (a *app) completeArgument(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	words := strings.Fields(strings.NewReplacer("[", "", "]", "").Replace(command.Use))[1:]
	if len(words) > 0 && words[0] == "TASK" && len(args) > 0 && args[0] == "task" {
		args = args[1:]
	}
	var choices []string
	if len(args) < len(words) {
		switch word := words[len(args)]; {
		case word == "PATH":
			return nil, cobra.ShellCompDirectiveDefault
		case word == "DIR":
			return nil, cobra.ShellCompDirectiveFilterDirs
		case word == "TASK":
			choices = a.names(command, manifest.KindTask, typed)
		case word == "KIND":
			for _, kind := range manifest.Kinds {
				choices = append(choices, strings.ToLower(string(kind))+"s")
			}
		case word == "NAME" && words[0] == "KIND":
			kind, _ := parseKind(args[0])
			choices = a.names(command, kind, typed)
		}
	}
	return withPrefix(choices, typed), cobra.ShellCompDirectiveNoFileComp
}

func withPrefix(choices []string, typed string) []string {
	return slices.DeleteFunc(choices, func(choice string) bool { return !strings.HasPrefix(choice, typed) })
}

// names prefers what is recorded to the manifests here. It starts nothing, and reports no error.
func (a *app) names(command *cobra.Command, kind manifest.Kind, typed string) (names []string) {
	_ = readEnvironment(command.Flags())
	keys := a.recordedKeys(command.Context(), kind)
	if len(keys) == 0 {
		keys = a.declaredKeys(kind)
	}
	for _, key := range keys {
		if key == a.keyOf(kind, key.Name) {
			names = append(names, key.Name)
		} else {
			names = append(names, key.FullName())
		}
	}
	slices.Sort(names)
	return withPrefix(slices.Compact(names), typed)
}

func (a *app) recordedKeys(ctx context.Context, kind manifest.Kind) (keys []manifest.Key) {
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	store, err := a.existingStore(ctx)
	if err != nil {
		return nil
	}
	defer store.Close()
	found, _ := a.findAll(ctx, store, kind)
	for _, object := range found {
		keys = append(keys, object.Key)
	}
	return keys
}

func (a *app) existingStore(ctx context.Context) (state.Store, error) {
	if a.target.redis.url != "" && a.target.kubeContext == "" {
		return a.target.redis.through(nil).Open(ctx)
	}
	if !a.target.local && a.target.substrate+a.target.kubeContext != "" {
		return nil, errors.New("a cluster is too slow to ask")
	}
	home, err := local.DefaultHome()
	if err == nil {
		_, err = os.Stat(home.StateFile())
	}
	if err != nil {
		return nil, err
	}
	return state.OpenSQLite(ctx, home.StateFile())
}

// declaredKeys reads only a fleet with an axsync.yaml, since any other directory may be huge.
func (a *app) declaredKeys(kind manifest.Kind) (keys []manifest.Key) {
	root, _, _ := manifest.FindRoot(".")
	if _, err := os.Stat(filepath.Join(root, manifest.ConfigFile)); err != nil {
		return nil
	}
	fleet, err := a.readFleet(root)
	if err != nil {
		return nil
	}
	for _, object := range fleet.desired.Loader().Objects() {
		if object.Kind == kind {
			keys = append(keys, object.Key)
		}
	}
	return keys
}
