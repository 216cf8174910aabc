package runner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/axsync/axsync/launch"
)

// shortfall is a way in which a task is not what its manifests ask for.
type shortfall struct{ condition, reason, explanation string }

const ranOnce = "RanOnce"

var (
	workKept = shortfall{"WorkspaceCurrent", "ExistingWorkKept",
		"left as found, though the manifest asks for something else"}
	submoduleEmpty = shortfall{"SubmodulesCloned", "CloneFailed",
		"left empty"}
	notEmptied = shortfall{"WorkspaceFresh", "NoRunRecord",
		"the files were kept, since they may be this run's own"}
	clientLeft = shortfall{"MCPClientsConfigured", "SettingsKept",
		"not every setting, MCP server or skill was added"}
	storeLeft = shortfall{"GatewayTrusted", "StoreKept",
		"a trust store could not take the gateway's authority"}
	serverSilent = shortfall{"MCPServersReachable", "HandshakeFailed",
		"no MCP session could be opened"}
	bindingGoalUnused = shortfall{"WorkspaceGoalRun", "NoAgent",
		"a binding's goal needs a Model of a known provider, or agent.command in axsync.yaml"}
	goalUnused = shortfall{"GoalStarted", "NoAgent",
		"the task idles, since its goal needs one of these"}
	providerUnknown = shortfall{"ModelConfigured", "UnknownProvider",
		"no key or base URL variable is known for the provider"}
	exitNotRecorded = shortfall{launch.ExitRecorded, "WriteFailed",
		"the command may run again if the task restarts"}
	workerLeaving = shortfall{"WorkerStaying", "Evicted",
		"its worker is about to go"}
	notRepeated = shortfall{"SetUpRepeated", "RepeatFailed",
		"what set-up put outside " + launch.DurableDir + " may be missing"}
	diskFull = shortfall{launch.DiskSpace, "DiskFull",
		"the disk was full"}
	filesUnsure = shortfall{"FilesStored", "MachineRestarted",
		"the machine restarted before the run's files were known to be on disk"}
	exitedAtStop = shortfall{ranOnce, "ExitedAtStop",
		"the command started again, since it exited only after SIGTERM told it to stop"}
	machineCrashed = shortfall{ranOnce, "MachineCrashed",
		"the command started again after a crash of the machine"}
	interrupted = shortfall{ranOnce, "Interrupted",
		"the command started again, since its sandbox ended with no warning"}
)

// add names one more subject in the shortfall's condition.
func (s shortfall) add(conditions []launch.Condition, subject string) []launch.Condition {
	i := slices.IndexFunc(conditions, func(c launch.Condition) bool { return c.Type == s.condition })
	switch {
	case i < 0:
		return append(conditions, launch.Condition{
			Type: s.condition, Status: "False", Reason: s.reason, Message: shorten(s.explanation + ": " + subject),
		})
	case strings.Contains(conditions[i].Message, s.explanation):
		conditions[i].Message = shorten(conditions[i].Message + ", " + subject)
	default:
		conditions[i].Message = shorten(conditions[i].Message + "; " + s.explanation + ": " + subject)
	}
	return conditions
}

func (t *task) note(s shortfall, subject string) {
	t.update(func(status *launch.Status) { status.Conditions = s.add(status.Conditions, subject) })
}

// noteUnusedFields reports what the manifests ask for and no step will do.
func (t *task) noteUnusedFields() {
	for _, binding := range t.Spec.Workspaces {
		t.noteRegistries("MCPServersResolved", binding.Workspace.MCPRegistries, false)
		t.noteRegistries("SkillsInstalled", binding.Workspace.SkillRegistries, true)
		if binding.Goal != "" && !t.hasAgent() {
			t.note(bindingGoalUnused, "Workspace "+binding.Workspace.Name)
		}
	}
	if t.Spec.Goal != "" && len(t.command()) == 0 && !t.hasAgent() {
		t.note(goalUnused, "a Model of a known provider, agent.command in axsync.yaml, or "+launcherPaths[0]+" in the image")
	}
	if t.Spec.Model != nil && !t.hasKnownModel() {
		t.note(providerUnknown, "Model "+t.Spec.Model.Name)
	}
}

func (t *task) noteRegistries(condition string, registries []launch.Registry, skills bool) {
	for _, registry := range registries {
		subject := fmt.Sprintf("provider %q", registry.Provider)
		switch answer, found := t.Answer(launch.Query{Registry: registry, Skills: skills}); {
		case registry.URL == "":
			t.note(shortfall{condition, "ProviderNotMapped", "not under registries in axsync.yaml"}, subject)
		case !found:
			t.note(shortfall{condition, "NotResolved", "no answer was pinned"}, subject)
		case cmp.Or(len(answer.Servers), len(answer.SkillDirs)) == 0:
			t.note(shortfall{condition, "NoMatch", "nothing matched the query"}, subject)
		}
	}
}

func (t *task) setCondition(condition launch.Condition) {
	t.update(func(s *launch.Status) {
		s.Conditions = append(slices.DeleteFunc(s.Conditions, func(c launch.Condition) bool { return c.Type == condition.Type }), condition)
	})
}
