package launch

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	yaml3 "go.yaml.in/yaml/v3"
)

// FromAX reads the variables that AX gives its own runner. Equal Task documents are one Run.
func FromAX(getenv func(name string) string) (Assignment, error) {
	tasks, err := readDocuments[axTask](getenv(TaskVariable))
	if err == nil && (len(tasks) != 1 || tasks[0].Kind != "Task") {
		err = errors.New("it must hold one Task")
	}
	if err != nil {
		return Assignment{}, fmt.Errorf("reading %s: %w", TaskVariable, err)
	}
	workspaces := map[string]*Workspace{}
	for _, variable := range []string{WorkspacesVariable, WorkspaceVariable} {
		documents, err := readDocuments[axWorkspace](getenv(variable))
		if err != nil {
			return Assignment{}, fmt.Errorf("reading %s: %w", variable, err)
		}
		for _, document := range documents {
			workspaces[document.Metadata.Name] = document.Spec.workspace(document.Metadata.Name)
		}
	}
	spec, err := tasks[0].Spec.spec(tasks[0].Metadata, workspaces)
	return Assignment{Run: Digest(encode(tasks[0])), Spec: spec}, err
}

func readDocuments[Spec any](text string) ([]axDocument[Spec], error) {
	var documents []axDocument[Spec]
	for decoder := yaml3.NewDecoder(strings.NewReader(text)); ; {
		var node yaml3.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		keepSpelling(&node, "")
		var tree any
		if node.Decode(&tree) != nil {
			// The library's error would quote a value.
			return nil, errors.New("a document repeats a key, or misuses an alias or a tag")
		}
		var document axDocument[Spec]
		asJSON, err := json.Marshal(tree)
		if err == nil {
			err = json.Unmarshal(asJSON, &document)
		}
		if err != nil {
			return nil, err
		}
		if tree != nil {
			documents = append(documents, document)
		}
	}
}

// keepSpelling makes text of every scalar in a string field, so that `value: 1.10` stays as written.
func keepSpelling(node *yaml3.Node, field string) {
	if field == "config" || field == "debug" || field == "depth" {
		return
	}
	if node.Kind == yaml3.ScalarNode && node.Tag != "!!null" && node.Tag != "!!merge" {
		node.Tag = "!!str"
	}
	for i, child := range node.Content {
		field = ""
		if node.Kind == yaml3.MappingNode && i%2 == 1 {
			field = node.Content[i-1].Value
		}
		keepSpelling(child, field)
	}
}

// UnmarshalJSON also takes a bare list of servers.
func (m *axMCP) UnmarshalJSON(text []byte) error {
	if bytes.HasPrefix(text, []byte("[")) {
		return json.Unmarshal(text, &m.Servers)
	}
	type plain axMCP
	return json.Unmarshal(text, (*plain)(m))
}

func (t axTask) spec(name axName, workspaces map[string]*Workspace) (Spec, error) {
	spec := Spec{
		Atespace: cmp.Or(name.Atespace, "default"), Name: name.Name, Image: t.Image, Command: append(t.Command, t.Commands...),
		Env: map[string]string{}, Goal: t.Goal.Text, Config: t.Config, SessionID: t.SessionID, Debug: t.Debug,
	}
	for _, variable := range t.Env {
		if variable.Name != "" {
			spec.Env[variable.Name] = variable.Value
		}
	}
	if t.Workspace != nil {
		t.Workspaces = append(t.Workspaces, axBinding{Name: t.Workspace.Name, Path: cmp.Or(t.Workspace.Path, DurableDir)})
	}
	for _, binding := range t.Workspaces {
		place := path.Clean(cmp.Or(binding.Path, path.Join(DurableDir, binding.Name)))
		switch {
		case workspaces[binding.Name] == nil:
			return Spec{}, fmt.Errorf("the Workspace %q is in neither %s nor %s", binding.Name, WorkspacesVariable, WorkspaceVariable)
		case !path.IsAbs(place):
			return Spec{}, fmt.Errorf("the path of the Workspace %q must be absolute", binding.Name)
		}
		spec.Workspaces = append(spec.Workspaces, Binding{place, binding.Goal, workspaces[binding.Name]})
	}
	return spec, nil
}

func (w axWorkspace) workspace(name string) *Workspace {
	out := &Workspace{
		Name: name, Files: slices.Concat(w.Files, w.Setup.Files), Commands: w.Setup.Commands,
		SkillsPath: cmp.Or(w.Skills.Path, w.Setup.Skills.Path), MCPServers: w.MCP.Servers,
	}
	for _, repo := range slices.Concat(w.Git, w.Setup.Git) {
		if repo.Repo != "" {
			dir := cmp.Or(repo.Dir, CheckoutFolder(repo.Name, repo.Repo))
			out.Git = append(out.Git, Repo{URL: repo.Repo, Dir: dir, Ref: cmp.Or(repo.Ref, repo.Branch, "main"), Depth: repo.Depth, DefaultBranch: repo.Ref+repo.Branch == ""})
		}
	}
	for _, r := range slices.Concat(w.Skills.Registries, w.Setup.Skills.Registries) {
		out.SkillRegistries = append(out.SkillRegistries, r.registry())
	}
	for _, r := range w.MCP.Registries {
		out.MCPRegistries, out.MCPServers = append(out.MCPRegistries, r.registry()), append(out.MCPServers, r.Servers...)
	}
	return out
}

func (r axRegistry) registry() Registry {
	return Registry{Provider: r.Provider, Project: r.Project, Query: r.Query}
}

// CheckoutFolder is AX's rule for a repository with no `dir`.
func CheckoutFolder(name, url string) string {
	if name == "" || name == "origin" || name == "repo" {
		// With no path, the last segment is the authority, which may hold a password.
		segment := path.Base(url)
		return cmp.Or(strings.TrimSuffix(segment[strings.LastIndexByte(segment, '@')+1:], ".git"), "repo")
	}
	return name
}
