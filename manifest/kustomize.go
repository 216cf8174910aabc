package manifest

import (
	"maps"
	"path"
	"slices"

	"go.yaml.in/yaml/v3"
)

// kustomization is what matters of a file that kustomize builds from. axsync does not run it,
// so one that would change the manifests is an error: its author expects the change.
type kustomization struct {
	at Position
	// resources are paths from the fleet's root.
	resources []string
	// transformer is the first field that edits them.
	transformer string
}

// harmlessFields only list resources, or add ones of Kubernetes' own kinds.
var harmlessFields = []string{
	"apiVersion", "kind", "metadata", "resources", "bases", "configMapGenerator", "secretGenerator", "generatorOptions", "sortOptions", "buildMetadata",
}

func isKustomization(name string) bool {
	return slices.Contains([]string{"kustomization.yaml", "kustomization.yml", "Kustomization"}, path.Base(name))
}

func readKustomization(name string, top *yaml.Node) *kustomization {
	k := &kustomization{at: Position{File: name}}
	for i := 0; top.Kind == yaml.MappingNode && i+1 < len(top.Content); i += 2 {
		key, content := top.Content[i], dereference(top.Content[i+1])
		isEmpty := len(content.Content) == 0 && content.Value == ""
		switch {
		case key.Value == "resources" || key.Value == "bases":
			for _, item := range content.Content {
				k.resources = append(k.resources, path.Join(path.Dir(name), dereference(item).Value))
			}
		case k.transformer == "" && !isEmpty && !slices.Contains(harmlessFields, key.Value):
			k.transformer, k.at = key.Value, Position{name, key.Line, key.Column}
		}
	}
	return k
}

const kustomizeFix = "say it with environments in " + ConfigFile + ", or use standard input: kustomize build DIR | axsync apply -"

// kustomizeErrors finds the kustomizations whose output would differ from the files.
func (t *tree) kustomizeErrors() (errs []Diagnostic) {
	byDir := map[string]*kustomization{}
	for f := range t.kustomizations {
		byDir[path.Dir(f.path)] = f.kustomization
	}
	listed, ours := set[string]{}, map[string]*kustomization{}
	for dir, k := range byDir {
		reached := set[string]{}
		t.addManifestFiles(reached, dir, byDir, set[string]{})
		if len(reached) > 0 && k.transformer != "" {
			errs = append(errs, errorAt(k.at, "axsync does not run kustomize, so its "+quote(k.transformer)+" would not change the manifests", kustomizeFix))
		} else if len(reached) > 0 {
			ours[dir] = k
		}
		maps.Copy(listed, reached)
	}
	if errs != nil {
		return errs
	}
	for dir, k := range ours {
		for _, f := range t.appendUnder(nil, dir) {
			if f.holdsObjects() && !listed.has(f.path) {
				errs = append(errs, errorAt(k.at, "does not list "+f.path+", but axsync reads every file", "list it, delete it or exclude it; or "+kustomizeFix))
			}
		}
	}
	return errs
}

// addManifestFiles follows a resource to the files with manifests that it stands for.
func (t *tree) addManifestFiles(files set[string], resource string, byDir map[string]*kustomization, visited set[string]) {
	if f := t.files[resource]; f != nil && f.holdsObjects() {
		files.add(resource)
	}
	if k := byDir[resource]; k != nil && !visited.has(resource) {
		visited.add(resource)
		for _, next := range k.resources {
			t.addManifestFiles(files, next, byDir, visited)
		}
	}
}

func (f *file) holdsObjects() bool {
	return slices.ContainsFunc(f.documents, func(doc *document) bool { return doc.Kind != KindSettings })
}
