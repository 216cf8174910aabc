package manifest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/axsync/axsync/egress"
)

// decoder reads the documents of one file, and goes on after an error to find the rest.
type decoder struct {
	findings
	file string
	*scope
	// subject is what the current document is, for messages.
	subject string
	// sensitive says that the current document has a secret in text outside env values.
	sensitive bool
	// faults counts errors, also those left out because their scalar already has one.
	faults         int
	reported       map[*yaml.Node]bool
	variablesInEnv []string
	undeclared     []string
	expandedBytes  int
	// verbatim says that ${NAME} is plain text here.
	verbatim bool
	// lacksVariables says that their values are not known, so text that has one is not judged.
	lacksVariables bool
	// member is set while a matrix is expanded.
	member *member
	// keyLiterals belongs to the current document.
	keyLiterals []KeyLiteral
	// lines gives the text of a file that may hold a policy.
	lines func() [][]rune
}

// value is a place in a document. Its node is nil when the field is absent.
type value struct {
	d    *decoder
	node *yaml.Node
	// anchor locates diagnostics: the node itself, or the mapping that lacks it.
	anchor *yaml.Node
	// parent and name form the field's path.
	parent, name string
}

func (d *decoder) root(node *yaml.Node) value { return value{d: d, node: node, anchor: node} }

func (v value) child(node *yaml.Node, parent, name string) value {
	if node == nil {
		return value{v.d, nil, v.anchor, parent, name}
	}
	node = dereference(node)
	return value{v.d, node, node, parent, name}
}

func dereference(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func (v value) path() string {
	if v.parent == "" || v.name == "[]" {
		return v.parent + v.name
	}
	return v.parent + "." + v.name
}

func (v value) isSet() bool { return v.node != nil && v.node.Tag != "!!null" }

func (v value) is(kind yaml.Kind) bool { return v.isSet() && v.node.Kind == kind }

func (v value) position() Position { return Position{v.d.file, v.anchor.Line, v.anchor.Column} }

// fail reports that the field is wrong. A scalar gets one error, as further ones follow from it.
func (v value) fail(problem, fix string) {
	if v.d.lacksVariables && !v.d.verbatim && v.is(yaml.ScalarNode) && placeholder.MatchString(v.node.Value) {
		return
	}
	v.d.faults++
	if v.node != nil {
		if v.d.reported[v.node] {
			return
		}
		if v.d.reported == nil {
			v.d.reported = map[*yaml.Node]bool{}
		}
		v.d.reported[v.node] = v.node.Kind == yaml.ScalarNode
	}
	v.d.add(errorAt(v.position(), v.describe(problem), fix))
}

// succeeds reports whether read finds no error.
func (d *decoder) succeeds(read func()) bool {
	faults, errs := d.faults, len(d.errors)
	read()
	return d.faults == faults && len(d.errors) == errs
}

func (v value) warn(problem, fix string) { v.d.add(warningAt(v.position(), v.describe(problem), fix)) }

func (v value) describe(problem string) string {
	if path := v.path(); path != "" {
		return path + " " + problem
	}
	return "the document " + problem
}

// required reports an absent or empty field.
func (v value) required() value {
	if !v.isSet() || v.is(yaml.ScalarNode) && v.node.Value == "" {
		v.d.probe.noteMissing(v)
		v.fail("is required", "")
	}
	return v
}

// expect reports whether the field is set and of the given kind.
func (v value) expect(kind yaml.Kind) bool {
	if v.isSet() && v.node.Kind != kind {
		v.wants(kind, "")
	}
	return v.is(kind)
}

var kindNouns = map[yaml.Kind]string{yaml.MappingNode: "a mapping", yaml.SequenceNode: "a list", yaml.ScalarNode: "text, not a list or a mapping"}

// wants refuses the field for being of another kind, in the file and so in the schema.
func (v value) wants(kind yaml.Kind, fix string) {
	v.probed().noteRefusal()
	v.fail("must be "+kindNouns[kind], fix)
}

// entry is one key of a mapping with its value.
type entry struct{ key, value *yaml.Node }

// entries lists a mapping with merge keys applied: its own keys win, then earlier merges.
func (v value) entries() []entry {
	if !v.expect(yaml.MappingNode) {
		return nil
	}
	content := v.node.Content
	entries := make([]entry, 0, len(content)/2)
	seen := map[string]int{}
	var merges []value
	for i := 0; i < len(content); i += 2 {
		key := dereference(content[i])
		switch line, repeated := seen[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			v.child(key, v.parent, v.name).fail("has a key that is not text", "quote text that starts with { or [")
		case repeated:
			v.child(key, v.parent, v.name).fail(fmt.Sprintf("has the duplicate key %s, first on line %d", quote(key.Value), line), "keep one")
		case key.Tag == "!!merge":
			merges = v.child(content[i+1], v.parent, v.name).oneOrMany()
		default:
			entries = append(entries, entry{key, content[i+1]})
		}
		seen[key.Value] = key.Line
	}
	for _, merge := range merges {
		merge.parent, merge.name = v.parent, v.name
		for _, merged := range merge.entries() {
			if _, overridden := seen[merged.key.Value]; !overridden {
				seen[merged.key.Value] = merged.key.Line
				entries = append(entries, merged)
			}
		}
	}
	return entries
}

// each visits a mapping whose keys the user chooses.
func (v value) each(visit func(key, item value)) {
	path := v.path()
	for _, e := range v.entries() {
		visit(v.child(e.key, path, e.key.Value), v.child(e.value, path, e.key.Value))
	}
}

// eachBeside is each for a mapping with one fixed field, which it returns.
func (v value) eachBeside(name string, visit func(key, item value)) value {
	v.probed().noteFieldAmongKeys(name)
	field := v.child(nil, v.path(), name)
	v.each(func(key, item value) {
		if key.node.Value == name {
			field = item
		} else {
			visit(key, item)
		}
	})
	return field
}

func (v value) oneOrMany() []value {
	if v.is(yaml.SequenceNode) {
		return v.list()
	}
	return []value{v}
}

func (v value) list() []value {
	if !v.expect(yaml.SequenceNode) {
		return nil
	}
	path := v.path()
	items := make([]value, len(v.node.Content))
	for i, node := range v.node.Content {
		items[i] = v.child(node, path, "[]")
	}
	return items
}

// literal is a scalar as it was typed, and "" for an unset field.
func (v value) literal() string {
	if !v.expect(yaml.ScalarNode) {
		return ""
	}
	switch v.node.Tag {
	case "!!str", "!!int", "!!float", "!!bool", "!!timestamp", "!!merge":
	default:
		v.fail("has a YAML tag, which axsync does not read", "quote text that starts with !")
	}
	return v.node.Value
}

// asTyped makes null and ~ text, for places where nothing can be unset.
func (v value) asTyped() value {
	if v.node != nil && !v.isSet() {
		text := *v.node
		text.Tag = "!!str"
		v.node = &text
	}
	return v
}

const labelRule = "use at most 63 lowercase letters, digits and inner hyphens"

// label reads a name. It returns "" for one that is unset or wrong.
func (v value) label() string {
	name := v.word()
	if v.isSet() && v.node.Value != "" && !egress.IsLabel(name) {
		v.fail(quote(name)+" is not a valid name", labelRule)
		return ""
	}
	return name
}

func (v value) boolean() bool {
	v.probed().noteBoolean()
	text := strings.ToLower(v.word())
	if v.isSet() && text != "true" && text != "false" {
		v.fail("must be true or false", "")
	}
	return text == "true"
}

// oneOf returns "" for a word that is unset or wrong.
func (v value) oneOf(choices ...string) string {
	v.probed().noteChoices(choices)
	word := v.word()
	if v.isSet() && !slices.Contains(choices, word) {
		v.fail("must be one of "+strings.Join(choices, ", "), DidYouMean(word, choices))
		return ""
	}
	return word
}

func (v value) integer(lowest, highest int) int {
	v.probed().noteBounds(lowest, highest)
	if !v.isSet() {
		return 0
	}
	number, err := strconv.Atoi(v.word())
	if err != nil || number < lowest || number > highest {
		v.fail(fmt.Sprintf("must be a whole number from %d to %d", lowest, highest), "")
		return 0
	}
	return number
}
