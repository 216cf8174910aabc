package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/launch"
)

// Fork is what to commit, so that a new task starts from a tag.
type Fork struct {
	Tag      string `json:"tag"`
	Manifest string `json:"manifest"`
	// Setting goes into axsync.yaml.
	Setting string `json:"setting"`
	// Withheld names the parent's fields that may hold secrets, and must be copied by hand.
	Withheld []string `json:"withheld,omitempty"`
}

type forkManifest struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Metadata   map[string]string `json:"metadata"`
	Spec       forkSpec          `json:"spec"`
}

type forkSpec struct {
	Image      string                       `json:"image,omitempty"`
	Command    []string                     `json:"command,omitempty"`
	Goal       map[string]string            `json:"goal,omitempty"`
	Debug      bool                         `json:"debug,omitempty"`
	Gateway    map[string]string            `json:"gateway,omitempty"`
	Resources  map[string]map[string]string `json:"resources,omitempty"`
	Workspaces []map[string]string          `json:"workspaces,omitempty"`
}

// NewFork writes a Task like its parent.
func NewFork(name, tag string, parent launch.Spec, gateway string) (Fork, error) {
	fork := Fork{Tag: tag, Setting: fmt.Sprintf("tasks:\n  - match: {atespace: %q, name: %q}\n    forkOf: %s\n", parent.Atespace, name, tag)}
	spec := forkSpec{Image: parent.Image, Debug: parent.Debug}
	for _, variable := range slices.Sorted(maps.Keys(parent.Env)) {
		fork.Withheld = append(fork.Withheld, "env."+variable)
	}
	if parent.Config != nil {
		fork.Withheld = append(fork.Withheld, "config")
	}
	if text := strings.Join(parent.Command, " ") + parent.Goal; parent.Sensitive || display.Redact(text) != text {
		fork.Withheld = append(fork.Withheld, "command", "goal")
	} else if spec.Command = parent.Command; parent.Goal != "" {
		spec.Goal = map[string]string{"text": parent.Goal}
	}
	if gateway != "" {
		spec.Gateway = map[string]string{"name": gateway}
	}
	if limits := parent.Limits; limits != launch.DefaultLimits {
		spec.Resources = map[string]map[string]string{"limits": {"cpu": diff.CPUText(limits), "memory": diff.MemoryText(limits)}}
	}
	for _, binding := range parent.Workspaces {
		spec.Workspaces = append(spec.Workspaces, map[string]string{"name": binding.Workspace.Name, "path": binding.Path})
	}
	text, err := yaml.Marshal(forkManifest{"ax.io/v1alpha1", "Task", map[string]string{"name": name, "atespace": parent.Atespace}, spec})
	// The text has had its variables replaced, and must not have that done twice.
	fork.Manifest = strings.ReplaceAll(string(text), "${", "$${")
	return fork, err
}

// Fork writes a manifest, with the setting as a comment, so that the output can be saved as it is.
func (t *Terminal) Fork(fork Fork) {
	t.line("# Commit this Task, and add to axsync.yaml:\n#")
	for line := range strings.Lines(fork.Setting) {
		t.line("#   %s", strings.TrimSuffix(line, "\n"))
	}
	if len(fork.Withheld) > 0 {
		t.line("#\n# These may hold secrets, so copy them from the parent's manifest: %s", Plain(strings.Join(fork.Withheld, ", ")))
	}
	fmt.Fprint(t.out, fork.Manifest)
}
