package manifest

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// fields is a mapping whose keys are fixed.
type fields struct {
	of    value
	path  string
	known []string
	nodes []*yaml.Node
}

// fields reads a mapping and reports every key that is not known, in camelCase or snake_case.
func (v value) fields(known ...string) fields {
	f := fields{of: v, known: known}
	if v.node == nil {
		f.path = v.name
		return f
	}
	f.path, f.nodes = v.path(), make([]*yaml.Node, len(known))
	v.probed().noteFields(f.path, known)
	for _, e := range v.entries() {
		switch i := slices.Index(known, camelCase(e.key.Value)); {
		case i < 0:
			f.reportUnknown(e)
		case f.nodes[i] != nil:
			v.child(e.key, f.path, known[i]).fail("is given in two spellings", "keep one")
		default:
			f.nodes[i] = e.value
		}
	}
	return f
}

func (f fields) get(name string) value {
	if f.nodes == nil {
		return f.of.child(nil, f.path, name)
	}
	return f.of.child(f.nodes[slices.Index(f.known, name)], f.path, name)
}

// either returns whichever field is set, for fields that exclude each other.
func (f fields) either(first, second string) value {
	a, b := f.get(first), f.get(second)
	if !b.isSet() {
		return a
	}
	if a.isSet() {
		b.fail("cannot stand beside "+a.path(), "keep one")
	}
	return b
}

func (f fields) reportUnknown(e entry) {
	if f.of.node.Style&yaml.FlowStyle != 0 && e.value.Tag == "!!null" && e.value.Value == "" {
		// Such a key is the rest of an unquoted value, which may be secret.
		f.of.child(e.key, f.of.parent, f.of.name).fail("has a key with no value", "quote text that holds a comma")
		return
	}
	key := f.of.child(e.key, f.path, strings.Trim(quote(e.key.Value), `"`))
	fix := misplacedFields[key.path()]
	if fix == "" {
		fix = DidYouMean(e.key.Value, f.known)
	}
	if fix == "" && len(f.known) > 0 {
		fix = "the fields here are " + strings.Join(f.known, ", ")
	}
	key.fail("is an unknown field of "+f.of.d.subject, fix)
}

// misplacedFields explains what people bring from Kubernetes and from forks of AX.
var misplacedFields = map[string]string{
	"metadata.namespace":       `did you mean "atespace"?`,
	"spec.egress":              "list the hosts in a Gateway, and name it in the Task's spec.gateway.name",
	"spec.defaults":            "write an entry of spec.tasks with match: {}",
	"spec.policy":              "a policy belongs in " + ConfigFile,
	"spec.args":                "put the arguments in spec.command",
	"spec.env[].valueFrom":     "for an API key use a Model or a Gateway's effects; otherwise write ${NAME} and pass --var NAME",
	"spec.temperature":         "move it to a Model's spec.parameters",
	"spec.maxTokens":           "move it to a Model's spec.parameters",
	"spec.systemInstruction":   "move it to a Model's spec.parameters",
	"spec.setup.git[].branch":  `did you mean "ref"?`,
	"spec.profile.ateTemplate": "axsync makes each task's template itself; give spec.profile.image",
}

func camelCase(name string) string {
	if !strings.Contains(name, "_") {
		return name
	}
	words := strings.Split(name, "_")
	for i, word := range words {
		if word == "" {
			return name
		}
		if i > 0 {
			words[i] = strings.ToUpper(word[:1]) + word[1:]
		}
	}
	return strings.Join(words, "")
}
