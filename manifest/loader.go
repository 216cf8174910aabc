package manifest

import (
	"bytes"
	"io/fs"
	"maps"
	"path"
	"slices"
	"testing/fstest"
)

// ConfigFile holds axsync's own settings and marks a fleet's root.
const ConfigFile = "axsync.yaml"

// Options.Piped is read as a file of this name and at most this size.
const (
	PipedFile     = "<stdin>"
	MaxPipedBytes = maxFileBytes
)

// Variable is a value for ${NAME}.
type Variable struct {
	Value string
	// Secret says that the value was taken from the environment.
	Secret bool
	// isMissing says that axsync.yaml requires a value, and none was given.
	isMissing bool
}

// Options is what the command line adds to the files.
type Options struct {
	// Env chooses one of the environments in axsync.yaml.
	Env string
	// Vars outrank those of axsync.yaml.
	Vars map[string]Variable
	// Atespace fills an omitted atespace. A manifest that names another is an error.
	Atespace string
	// Only names the one file to read, for a file with no axsync.yaml above it.
	Only string
	// Piped, if not nil, is read in place of every file but axsync.yaml, under the name PipedFile.
	Piped []byte
	// CheckPolicy, if set, finds the errors in a policy that take more than reading it.
	CheckPolicy func(*Policy) []Diagnostic

	// Allowance may be nil.
	Allowance *Allowance

	probe *probe
}

// Result is the outcome of reading one revision.
type Result struct {
	// Fleet is the last valid fleet, and nil if there has been none.
	Fleet *Fleet
	// Readable is good only for taking reach away. It is Fleet for a valid revision. For an
	// invalid one, each Task and Gateway is as it was last read beyond doubt, and none is gone.
	Readable *Fleet
	// Changed lists, sorted, the objects that were added, removed, moved to another file or
	// changed in meaning since the previous valid result. A task changes with what it uses.
	Changed []Key
	// Errors is sorted. When there are any, Fleet is untouched and Changed is empty.
	Errors []Diagnostic
	// Warnings covers the files and objects that this call looked at.
	Warnings []Diagnostic
}

// Loader reads the revisions of one fleet. It is not safe for concurrent use.
type Loader struct {
	options Options
	config  *config
	// configText is what config was read from, unless configFailed.
	configText      []byte
	configFailed    bool
	tree            *tree
	graph           *graph
	fleet, readable *Fleet
}

// NewLoader returns a Loader that has read nothing yet.
func NewLoader(options Options) *Loader {
	return &Loader{options: options, tree: newTree(), graph: newGraph(), readable: &Fleet{}}
}

// Load reads every file. Only those whose content is new to the Loader are parsed.
func (l *Loader) Load(fsys fs.FS) Result { return l.Update(fsys, []string{"."}) }

// Update reads a revision that differs from the one before only in the given files and
// directories. Its cost follows their size and the number of tasks that depend on them.
func (l *Loader) Update(fsys fs.FS, paths []string) Result {
	reconfigured := l.readConfig(fsys)
	s := &scanner{fsys: fsys, selection: l.config.selection}
	// A path that cannot be placed in the tree might stand for anything.
	if reconfigured || l.config.unusable || l.options.Only != "" || l.options.Piped != nil ||
		slices.ContainsFunc(paths, func(name string) bool { return path.IsAbs(name) || Within(path.Clean(name), "..") }) {
		paths = []string{"."}
	}
	paths = l.tree.affectedBy(paths, s)
	var outdated []*file
	for _, name := range paths {
		outdated = l.tree.appendUnder(outdated, name)
		switch {
		case l.config.unusable:
		case l.options.Piped != nil:
			s.found = append(s.found, &file{path: PipedFile, source: PipedFile})
		case l.options.Only != "":
			s.found = append(s.found, &file{path: l.options.Only, source: l.options.Only})
		default:
			s.scan(name)
		}
	}
	if l.options.Piped != nil {
		fsys = fstest.MapFS{PipedFile: {Data: l.options.Piped}}
	}
	readAll(fsys, s.found, l.tree.files, l.config.scope)

	warnings := l.rematrix(fsys, l.replace(outdated, s.found))
	if slices.Contains(paths, ".") {
		warnings = append(warnings, l.config.warnings...)
	}
	overLimit := l.tree.load.overLimit()
	if overLimit == nil {
		warnings = append(warnings, l.expandMatrices()...)
	}
	warnings = append(warnings, l.graph.resolve(l.config)...)
	if l.options.Allowance.IsSpent() {
		return l.stoppedShort()
	}
	unmet := l.graph.layers.claims.findings(l.options.Piped != nil)
	lost := l.lostSettings(fsys)
	result := Result{Errors: overLimit, Warnings: sorted(append(warnings, unmet.warnings...))}
	if overLimit == nil {
		result.Errors = sorted(slices.Concat(l.errors(), unmet.errors, slices.Collect(maps.Values(lost))))
	}
	if len(result.Errors) == 0 {
		l.fleet, result.Changed = l.graph.publish(l.fleet, l.config.settings, len(bytes.TrimSpace(l.configText)) > 0)
		l.fleet.passedOver = l.passedOver(fsys)
		l.readable = l.fleet
	} else {
		l.readable = l.salvage(lost)
	}
	result.Fleet, result.Readable = l.fleet, l.readable
	return result
}

// readConfig reports whether axsync.yaml changed. It reads the file whatever paths changed,
// since it may be a link.
func (l *Loader) readConfig(fsys fs.FS) bool {
	var text []byte
	var err error
	if l.options.Only == "" {
		text, err = readConfigFile(fsys)
	}
	if l.config != nil && err == nil && !l.configFailed && bytes.Equal(text, l.configText) && (text == nil) == (l.configText == nil) {
		return false
	}
	next := parseConfig(text, err, l.options)
	if l.config != nil && next.scope.equal(l.config.scope) {
		// Parsed files stay valid for as long as their scope does.
		next.scope = l.config.scope
	}
	// Every file is read anew now, which makes every node stale.
	l.graph.layers.swap(new(orZero(l.config).layer), &next.layer)
	l.config, l.configText, l.configFailed = next, text, err != nil
	return true
}

// replace swaps files and their documents, and returns the new files' warnings.
func (l *Loader) replace(outdated, current []*file) (warnings []Diagnostic) {
	for _, f := range outdated {
		l.tree.remove(f)
		for _, doc := range f.documents {
			l.graph.remove(doc)
		}
	}
	for _, f := range current {
		l.tree.add(f)
		for _, doc := range f.documents {
			l.graph.add(doc)
		}
		warnings = append(warnings, f.warnings...)
	}
	return warnings
}

// expandMatrices swaps each file that has templates for one with their members.
func (l *Loader) expandMatrices() []Diagnostic {
	waiting := slices.Collect(maps.Keys(l.tree.unexpanded))
	expanded := make([]*file, len(waiting))
	for i, f := range waiting {
		expanded[i] = new(*f)
		expanded[i].expand()
	}
	return l.replace(waiting, expanded)
}

func (l *Loader) errors() []Diagnostic {
	errs := slices.Concat(l.graph.errors(), l.config.errors, l.notFound(), l.tree.kustomizeErrors())
	for f := range l.tree.invalid {
		errs = append(errs, f.errors...)
	}
	return errs
}

// Objects lists the objects of the revision last read, valid or not, by file and line.
func (l *Loader) Objects() []Object {
	objects := make([]Object, 0, len(l.graph.nodes))
	for _, f := range l.tree.files {
		for _, doc := range f.documents {
			objects = append(objects, doc.Object)
		}
	}
	slices.SortFunc(objects, func(a, b Object) int { return ComparePositions(a.Position, b.Position) })
	return objects
}

// VariablesInEnv lists, sorted, the variables whose value was written into some env value.
func (l *Loader) VariablesInEnv() []string { return slices.Sorted(maps.Keys(l.tree.envUses)) }
