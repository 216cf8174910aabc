package manifest

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/axsync/axsync/launch"
)

const (
	indexVariable = "index"
	// A member has each of its values in a variable and in a label, and its matrix's name in a label.
	matrixEnvPrefix   = "AX_MATRIX_"
	matrixLabel       = "axsync.io/matrix"
	matrixLabelPrefix = "matrix.axsync.io/"

	maxNameLength  = 63
	nameHashLength = 10
)

// matrix is the product of its axes. One with none leaves a Task as it is.
type matrix struct {
	// axes is sorted by variable, with the index last, so that names ignore the written order.
	axes []axis
	size int
}

type axis struct {
	variable string
	values   []string
}

// matrices holds the entries that give a matrix. The zero value is empty.
type matrices struct {
	entryIndex[*matrix]
	bySource map[Key][]*layerEntry[*matrix]
}

// replace swaps one layer's entries. If they differ, it returns the old and the new ones.
func (m *matrices) replace(source Key, entries []*layerEntry[*matrix]) []*layerEntry[*matrix] {
	before := m.bySource[source]
	if reflect.DeepEqual(before, entries) {
		return nil
	}
	for _, entry := range before {
		m.remove(entry)
	}
	for _, entry := range entries {
		m.add(entry)
	}
	if m.bySource == nil {
		m.bySource = map[Key][]*layerEntry[*matrix]{}
	}
	m.bySource[source] = entries
	return slices.Concat(before, entries)
}

func (v value) matrix() *matrix {
	if !v.isSet() {
		return nil
	}
	m := &matrix{size: 1}
	faults, envNames := v.d.faults, map[string]bool{strings.ToUpper(indexVariable): true}
	count := v.eachBeside("count", func(key, item value) {
		switch name := key.node.Value; {
		case !isVariableName(name):
			key.fail("is not a valid variable name", variableRule)
		case envNames[strings.ToUpper(name)]:
			key.fail("would set "+matrixEnvPrefix+strings.ToUpper(name)+", which is taken", "choose another name; count gives ${index}")
		default:
			envNames[strings.ToUpper(name)] = true
			m.axes = append(m.axes, axis{name, item.axisValues()})
		}
	})
	slices.SortFunc(m.axes, func(a, b axis) int { return cmp.Compare(a.variable, b.variable) })
	if count.node != nil {
		indexes := make([]string, count.required().integer(1, maxMembers))
		for i := range indexes {
			indexes[i] = strconv.Itoa(i)
		}
		m.axes = append(m.axes, axis{indexVariable, indexes})
	}
	for _, axis := range m.axes {
		m.size = min(m.size*len(axis.values), maxMembers+1)
	}
	if m.size > maxMembers {
		v.fail(fmt.Sprintf("has more than %d members", maxMembers), "")
	}
	if v.d.faults > faults {
		m.standIn()
	}
	return m
}

// standIn cuts a faulty matrix down to one member, so that its variables stay declared.
func (m *matrix) standIn() {
	m.size = 1
	for i := range m.axes {
		m.axes[i].values = append(m.axes[i].values, "1")[:1]
	}
}

func (v value) axisValues() []string {
	if v.isSet() && !v.expect(yaml.SequenceNode) {
		return nil
	}
	if !v.isSet() || len(v.node.Content) == 0 {
		v.fail("must be a list of one value or more", "")
		return nil
	}
	var values []string
	taken := map[string]bool{}
	for _, item := range v.list() {
		text := item.asTyped().argument(asWord)
		if taken[text] {
			item.fail(quote(text)+" is used twice", "to repeat a value, add count")
		}
		values, taken[text] = append(values, text), true
	}
	return values
}

// member returns the values of the ith member, in the order of the axes.
func (m *matrix) member(i int) []string {
	values := make([]string, len(m.axes))
	for at, axis := range slices.Backward(m.axes) {
		values[at] = axis.values[i%len(axis.values)]
		i /= len(axis.values)
	}
	return values
}

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// memberName depends on the member's own values alone. Where a name cannot spell them out
// without doubt, it ends in their hash. A changed name retires a task, so this must not change.
func memberName(base string, values []string) string {
	joined := strings.Join(values, "-")
	slug := strings.Trim(notInNames.ReplaceAllLiteralString(strings.ToLower(joined), "-"), "-")
	name := base + "-" + slug
	ambiguous := len(values) > 1 && strings.Count(joined, "-") >= len(values)
	if slug == joined && slug != "" && !ambiguous && len(name) <= maxNameLength {
		return name
	}
	hash := launch.Digest(mustMarshal(append([]string{base}, values...)))[:nameHashLength]
	return strings.TrimRight(name[:min(len(name), maxNameLength-nameHashLength-1)], "-") + "-" + hash
}
