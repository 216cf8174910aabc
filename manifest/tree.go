package manifest

import "path"

// tree holds the current revision's files, indexed so that no question needs a pass over them.
type tree struct {
	files map[string]*file
	// children leads from a directory to the files and directories in it that the tree knows.
	children index[string, string]
	// linksThrough leads from a path to the links that depend on it.
	linksThrough index[string, string]
	// envUses leads from a variable to the files that write it into an env value.
	envUses index[string, string]
	invalid set[*file]
	// unexpanded holds the files that still have templates.
	unexpanded                set[*file]
	load                      matrixLoad
	illegible, kustomizations set[*file]
	documents                 int
}

func newTree() *tree {
	return &tree{
		files: map[string]*file{}, children: index[string, string]{}, linksThrough: index[string, string]{}, envUses: index[string, string]{},
		invalid: set[*file]{}, unexpanded: set[*file]{}, illegible: set[*file]{}, kustomizations: set[*file]{},
	}
}

func (t *tree) add(f *file) {
	t.files[f.path] = f
	for name := f.path; name != "."; name = path.Dir(name) {
		dir := path.Dir(name)
		_, known := t.children[dir]
		if t.children.add(dir, name); known {
			break
		}
	}
	for _, name := range f.passes {
		t.linksThrough.add(name, f.path)
	}
	for _, variable := range f.variablesInEnv {
		t.envUses.add(variable, f.path)
	}
	if len(f.errors) > 0 {
		t.invalid.add(f)
	}
	if f.templates != nil {
		t.unexpanded.add(f)
	}
	if f.illegible != "" {
		t.illegible.add(f)
	}
	if f.kustomization != nil {
		t.kustomizations.add(f)
	}
	t.documents += len(f.documents)
	t.load.add(f.load, +1)
}

func (t *tree) remove(f *file) {
	delete(t.files, f.path)
	for name := f.path; name != "." && t.children[name] == nil; name = path.Dir(name) {
		t.children.remove(path.Dir(name), name)
	}
	for _, name := range f.passes {
		t.linksThrough.remove(name, f.path)
	}
	for _, variable := range f.variablesInEnv {
		t.envUses.remove(variable, f.path)
	}
	delete(t.invalid, f)
	delete(t.unexpanded, f)
	delete(t.illegible, f)
	delete(t.kustomizations, f)
	t.documents -= len(f.documents)
	t.load.add(f.load, -1)
}

// appendUnder adds the files at and below a path.
func (t *tree) appendUnder(files []*file, name string) []*file {
	if f := t.files[name]; f != nil {
		files = append(files, f)
	}
	for child := range t.children.at(name) {
		files = t.appendUnder(files, child)
	}
	return files
}

// affectedBy returns the paths to scan again after the given ones changed. None lies below
// another, and a walk from the root would reach each.
func (t *tree) affectedBy(changed []string, s *scanner) []string {
	entered := map[string]bool{}
	stops := func(dir string) bool {
		if _, known := entered[dir]; !known {
			// A directory with an entry of its own was left out last time, so all of it is news.
			entered[dir] = t.files[dir] == nil && s.enters(dir)
		}
		return !entered[dir]
	}
	affected := set[string]{}
	for _, name := range changed {
		name = path.Clean(name)
		if path.Base(name) == ConfigFile && name != ConfigFile {
			name = path.Dir(name)
		}
		affected.add(outermost(name, stops))
		// A directory may have come or gone with the path.
		for dir := name; dir != "."; dir = path.Dir(dir) {
			if dir == name || t.children[dir] == nil || stops(dir) {
				for link := range t.linksThrough.at(dir) {
					affected.add(outermost(link, stops))
				}
			}
		}
	}
	if affected.has(".") || t.files["."] != nil {
		return []string{"."}
	}
	var paths []string
	for name := range affected {
		if !atOrAbove(path.Dir(name), affected.has) {
			paths = append(paths, name)
		}
	}
	return paths
}

// outermost returns the first directory on the way to name at which a walk stops, or name.
func outermost(name string, stops func(dir string) bool) string {
	for i := range len(name) {
		if name[i] == '/' && stops(name[:i]) {
			return name[:i]
		}
	}
	return name
}
