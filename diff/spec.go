package diff

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/launch"
)

// FieldsOf lists what a launch spec sets, without env values or secrets.
func FieldsOf(spec launch.Spec) []Field {
	return specFields(launch.Spec{Limits: launch.DefaultLimits}, spec)
}

// specFields lists how two launch specs differ.
func specFields(before, after launch.Spec) []Field {
	f := fields{sensitive: before.Sensitive || after.Sensitive}
	old, next := reflect.ValueOf(&before).Elem(), reflect.ValueOf(&after).Elem()
	for _, leaf := range specLeaves {
		switch leaf.path {
		case "atespace", "name", "sensitive": // The first two name the task, and the last is not hashed.
		case "image":
			f.shown("image", before.Image, after.Image)
		case "limits.cpuMillis":
			f.shown("limits.cpu", CPUText(before.Limits), CPUText(after.Limits))
		case "limits.memoryBytes":
			f.shown("limits.memory", MemoryText(before.Limits), MemoryText(after.Limits))
		case "sessionId":
			f.hidden("sessionId", before.SessionID, after.SessionID)
		case "ownRunner":
			f.shown("runner from the image", strconv.FormatBool(before.OwnRunner), strconv.FormatBool(after.OwnRunner))
		case "pool":
			f.shown("pool", poolText(before.Pool), poolText(after.Pool))
		case "secrets":
			for _, variable := range namesOf(before.Secrets, after.Secrets) {
				f.shown("secrets."+variable, secretText(before.Secrets[variable]), secretText(after.Secrets[variable]))
			}
		case "workspaces":
			f.bindings(before.Workspaces, after.Workspaces)
		case "model":
			f.model(before.Model, after.Model)
		default:
			f.byType(leaf.path, old.FieldByIndex(leaf.index), next.FieldByIndex(leaf.index))
		}
	}
	return f.list
}

// specLeaves has every field of a launch spec, so a new one is in plans with no edit here.
var specLeaves = leavesOf(reflect.TypeFor[launch.Spec](), "", nil)

// CPUText gives "500m", as a manifest has it.
func CPUText(limits launch.Limits) string {
	return resource.NewMilliQuantity(limits.CPUMillis, resource.DecimalSI).String()
}

// MemoryText gives "512Mi", as a manifest has it.
func MemoryText(limits launch.Limits) string {
	return resource.NewQuantity(limits.MemoryBytes, resource.BinarySI).String()
}

func poolText(labels map[string]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, name+"="+labels[name])
	}
	return strings.Join(pairs, ",")
}

func (f *fields) model(before, after *launch.Model) {
	f.shown("model", modelText(before), modelText(after))
	if before != nil && after != nil {
		f.hidden("model.parameters", string(before.Parameters), string(after.Parameters))
	}
}

// secretText says which secret a task can read, and never its value.
func secretText(ref launch.SecretRef) string {
	if ref == (launch.SecretRef{}) {
		return ""
	}
	return "the secret " + ref.Name + "/" + ref.Key
}

func modelText(model *launch.Model) string {
	if model == nil {
		return ""
	}
	text := fmt.Sprintf("%s (%s %s)", model.Name, model.Provider, model.Model)
	if model.BaseURL != "" {
		text += " at " + model.BaseURL
	}
	return text
}

func (f *fields) bindings(before, after []launch.Binding) {
	f.shown("workspaces", bindingsText(before), bindingsText(after))
	for _, next := range after {
		for _, old := range before {
			if old.Workspace.Name == next.Workspace.Name {
				prefix := "workspaces." + next.Workspace.Name + "."
				f.freeText(prefix+"goal", old.Goal, next.Goal)
				f.workspace(prefix, old.Workspace, next.Workspace)
			}
		}
	}
}

func bindingsText(bindings []launch.Binding) string {
	places := make([]string, len(bindings))
	for i, binding := range bindings {
		places[i] = binding.Workspace.Name + ":" + binding.Path
	}
	return words(places)
}

func (f *fields) workspace(prefix string, before, after *launch.Workspace) {
	oldRepos, newRepos := reposOf(before), reposOf(after)
	for _, dir := range namesOf(oldRepos, newRepos) {
		f.shown(prefix+"git."+dir, oldRepos[dir], newRepos[dir])
		if oldRepos[dir] != "" && oldRepos[dir] != newRepos[dir] {
			f.list[len(f.list)-1].Note = "the existing checkout stays as it is"
		}
	}
	f.hiddenEntries(prefix+"files.", filesOf(before), filesOf(after))
	f.freeText(prefix+"commands", words(before.Commands), words(after.Commands))
	f.hiddenEntries(prefix+"mcp.", serversOf(before), serversOf(after))
	f.shown(prefix+"mcp.registries", registriesText(before.MCPRegistries), registriesText(after.MCPRegistries))
	f.shown(prefix+"skills.path", before.SkillsPath, after.SkillsPath)
	f.shown(prefix+"skills.registries", registriesText(before.SkillRegistries), registriesText(after.SkillRegistries))
}

func reposOf(workspace *launch.Workspace) map[string]string {
	repos := map[string]string{}
	for _, repo := range workspace.Git {
		repos[repo.Dir] = repoText(repo)
	}
	return repos
}

func repoText(repo launch.Repo) string {
	text := repo.URL + " " + repo.Ref
	if repo.DefaultBranch {
		text = repo.URL + " (default branch)"
	}
	if repo.Depth > 0 {
		text += " depth " + strconv.Itoa(repo.Depth)
	}
	return text
}

func filesOf(workspace *launch.Workspace) map[string]string {
	files := map[string]string{}
	for _, file := range workspace.Files {
		files[file.Path] = file.Content
	}
	return files
}

func serversOf(workspace *launch.Workspace) map[string]string {
	servers := map[string]string{}
	for _, server := range workspace.MCPServers {
		servers[server.Name] = words(append([]string{server.Endpoint, server.Command}, server.Args...))
	}
	return servers
}

func registriesText(registries []launch.Registry) string {
	queries := make([]string, len(registries))
	for i, registry := range registries {
		queries[i] = strings.TrimSpace(registry.Provider + "/" + registry.Project + ":" + registry.Query + " " + registry.URL + " " + registry.Ref)
	}
	return words(queries)
}

// ResolutionFields lists how the answers of registries differ. A registry grants no reach,
// so a server that the policy leaves out is marked.
func ResolutionFields(before, after []launch.Resolution, policy egress.Policy) []Field {
	var f fields
	old, next := answersOf(before), answersOf(after)
	for _, path := range namesOf(old, next) {
		f.shown(path, old[path], next[path])
		if endpoint, err := url.Parse(next[path]); err == nil && old[path] != next[path] && strings.HasPrefix(path, "resolved.mcp.") &&
			endpoint.Host != "" && !policy.Names(endpoint.Hostname()) {
			f.list[len(f.list)-1].Note = "its egress does not allow that host; add it to a Gateway"
		}
	}
	return f.list
}

func answersOf(resolutions []launch.Resolution) map[string]string {
	answers := map[string]string{}
	for _, resolution := range resolutions {
		for _, server := range resolution.Servers {
			answers["resolved.mcp."+server.Name] = cmp.Or(server.Endpoint, words(append([]string{server.Command}, server.Args...)))
		}
		for _, dir := range resolution.SkillDirs {
			answers["resolved.skills."+dir] = fmt.Sprintf("%s at %.7s", resolution.Query.URL, resolution.Commit)
		}
		if len(resolution.Servers)+len(resolution.SkillDirs) == 0 {
			answers["resolved."+resolution.Query.Query] = "nothing matches"
		}
	}
	return answers
}
