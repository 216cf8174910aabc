package cli

import (
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/manifest"
)

type rendering struct {
	Tasks      []renderedTask      `json:"tasks"`
	Workspaces []renderedWorkspace `json:"workspaces"`
	Gateways   []renderedGateway   `json:"gateways"`
	Models     []renderedModel     `json:"models"`
}

type renderedTask struct {
	launch.Spec
	manifest.TaskSettings
	// These three hide the fields of Spec, so that their keys are there even when empty.
	Image   string            `json:"image"`
	Command []string          `json:"command"`
	Env     map[string]string `json:"env"`

	Workspaces  []renderedBinding     `json:"workspaces,omitempty"`
	Labels      map[string]string     `json:"labels,omitempty"`
	Suspend     bool                  `json:"suspend,omitempty"`
	DependsOn   []manifest.Dependency `json:"dependsOn,omitempty"`
	Gateway     string                `json:"gateway,omitempty"`
	Egress      []string              `json:"egress"`
	Rights      []string              `json:"rights,omitempty"`
	Trajectory  bool                  `json:"trajectory,omitempty"`
	Credentials []egress.Credential   `json:"credentials,omitempty"`
}

type renderedBinding struct {
	Name string `json:"name"`
	Path string `json:"path"`
	Goal string `json:"goal,omitempty"`
}

type renderedWorkspace struct {
	Atespace string `json:"atespace"`
	*launch.Workspace
}

type renderedGateway struct {
	Atespace  string              `json:"atespace"`
	Name      string              `json:"name"`
	Egress    egress.Policy       `json:"egress"`
	Listeners []manifest.Listener `json:"listeners,omitempty"`
}

type renderedModel struct {
	Atespace string `json:"atespace"`
	*launch.Model
	SecretName string `json:"secretName,omitempty"`
	SecretKey  string `json:"secretKey,omitempty"`
}

func (a *app) renderCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "render [PATH]",
		Short:   "Print the fleet as axsync understands it",
		Long:    "Print the fleet with variables, layers and references resolved.\nThis is the only command that prints env values.",
		Example: "  axsync render --var REGISTRY=ghcr.io/acme -o json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			fleet, err := a.loadFleet(pathOf(args))
			if err != nil {
				return err
			}
			if err := fleet.CheckFound(); err != nil {
				return err
			}
			if !a.output.isData() {
				a.output = formatYAML
			}
			return a.print(render(fleet), nil)
		},
	}
}

func render(loaded *localFleet) rendering {
	fleet := loaded.Fleet
	result := rendering{[]renderedTask{}, []renderedWorkspace{}, []renderedGateway{}, []renderedModel{}}
	for _, key := range slices.SortedFunc(slices.Values(fleet.Under(loaded.Below)), manifest.Key.Compare) {
		switch key.Kind {
		case manifest.KindTask:
			result.Tasks = append(result.Tasks, renderTask(fleet.Tasks.Get(key)))
		case manifest.KindWorkspace:
			result.Workspaces = append(result.Workspaces, renderedWorkspace{key.Atespace, fleet.Workspaces.Get(key).Setup})
		case manifest.KindGateway:
			gateway := fleet.Gateways.Get(key)
			result.Gateways = append(result.Gateways, renderedGateway{key.Atespace, key.Name, append(egress.Policy{}, gateway.Egress...), gateway.Listeners})
		case manifest.KindModel:
			model := fleet.Models.Get(key)
			result.Models = append(result.Models, renderedModel{key.Atespace, model.Launch, model.SecretName, model.SecretKey})
		}
	}
	return result
}

func renderTask(task *manifest.Task) renderedTask {
	rendered := renderedTask{
		Spec: task.Launch, Image: task.Launch.Image, Command: append([]string{}, task.Launch.Command...), Env: map[string]string{},
		TaskSettings: task.TaskSettings, DependsOn: task.DependsOn, Labels: task.Labels, Suspend: task.Suspend, Gateway: task.Gateway,
		Egress: task.Egress.Targets(), Credentials: egress.Compare(nil, task.Egress).CredentialsAdded,
		Rights: task.Egress.Rights(), Trajectory: task.Egress.Meter().Trajectory,
	}
	maps.Copy(rendered.Env, task.Launch.Env)
	for _, binding := range task.Launch.Workspaces {
		rendered.Workspaces = append(rendered.Workspaces, renderedBinding{binding.Workspace.Name, binding.Path, binding.Goal})
	}
	return rendered
}
