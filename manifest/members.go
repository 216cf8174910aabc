package manifest

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// template is a Task that a matrix expands. It waits until the fleet's members are counted.
type template struct {
	Object
	node   *yaml.Node
	matrix *matrix
	// bytes is the size of all members' text.
	bytes int
}

// member is the one of a template's tasks that a decoder reads.
type member struct {
	*template
	values []string
}

// template returns nil for a manifest that no matrix expands.
func (v value) template() *template {
	if len(v.d.matrices.placed) == 0 {
		return nil
	}
	// Labels may use the matrix's variables, so the probe's errors are dropped.
	probe := (&decoder{scope: v.d.scope}).root(v.node)
	t := &template{Object: Object{Key: Key{Kind: Kind(topField(probe, "kind").literal())}, Position: v.position()}, node: v.node}
	if topField(probe, "metadata").metadata(&t.Object); t.Kind != KindTask || t.Name == "" {
		return nil
	}
	for _, entry := range v.d.matrices.matching(t.Object) {
		t.matrix = entry.gives
	}
	if t.matrix == nil || len(t.matrix.axes) == 0 {
		return nil
	}
	budget := expansionBudget(math.MaxInt32)
	_ = budget.spend(v.node, 0) // The file's own budget, which is smaller, has held.
	t.bytes = (math.MaxInt32 - int(budget)) * t.matrix.size
	return t
}

// expand turns the file's templates into documents.
func (f *file) expand() {
	d := &decoder{file: f.path, scope: f.scope}
	// Another file value may share these slices.
	f.documents = slices.Clip(f.documents)
	for _, t := range f.templates {
		faults := d.faults
		// The next member would most likely repeat an error.
		for i := 0; i < t.matrix.size && d.faults == faults && !d.allowance.IsSpent(); i++ {
			d.member = &member{t, t.matrix.member(i)}
			if doc := d.root(t.node).document(); doc != nil {
				f.documents = append(f.documents, doc)
			}
		}
	}
	found := d.finish()
	f.errors, f.warnings = slices.Concat(f.errors, found.errors), slices.Concat(f.warnings, sorted(found.warnings))
	f.variablesInEnv, f.templates = distinct(slices.Concat(f.variablesInEnv, d.variablesInEnv)), nil
}

func (m *member) variable(name string) (string, bool) {
	if m != nil {
		for i, axis := range m.matrix.axes {
			if axis.variable == name {
				return m.values[i], true
			}
		}
	}
	return "", false
}

// identify gives the member its name and labels.
func (m *member) identify(object *Object) {
	object.Name, object.Matrix = memberName(m.Name, m.values), m.Name
	if object.Labels == nil {
		object.Labels = map[string]string{}
	}
	object.Labels[matrixLabel] = m.Name
	for i, axis := range m.matrix.axes {
		object.Labels[matrixLabelPrefix+axis.variable] = m.values[i]
	}
}

// withValues adds the member's values to its env.
func (m *member) withValues(env map[string]string) map[string]string {
	if env == nil {
		env = map[string]string{}
	}
	for i, axis := range m.matrix.axes {
		env[matrixEnvPrefix+strings.ToUpper(axis.variable)] = m.values[i]
	}
	return env
}

// matrixLoad is what matrices add to a file or a fleet.
type matrixLoad struct{ members, bytes int }

func (l *matrixLoad) add(other matrixLoad, sign int) {
	l.members += sign * other.members
	l.bytes += sign * other.bytes
}

// overLimit returns nil if the matrices may be expanded.
func (l *matrixLoad) overLimit() []Diagnostic {
	if l.members <= maxMembers && l.bytes <= maxMemberBytes {
		return nil
	}
	return []Diagnostic{errorAt(Position{File: ConfigFile},
		fmt.Sprintf("the matrices make %d tasks from %d MiB of text, and the limits are %d and %d MiB", l.members, l.bytes>>20, maxMembers, maxMemberBytes>>20),
		"check that each match, here and in Settings documents, selects only the Task to expand, and move long text to a Workspace")}
}
