package manifest

import (
	"regexp"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v3"
)

// A field is declared once, by the call that reads it: fields, list, boolean, oneOf and the like.
// The schema is a record of those calls. At each place the decoder is given a mapping, a list and
// a scalar, and each call tells a probe what it takes.

const (
	schemaDraft = "http://json-schema.org/draft-07/schema#"
	// inList is the step of a place that leads into a list; every other step is a key.
	inList = "[]"
	// anyKey stands for a key that the user chooses.
	anyKey = "x"
	// hasVariable matches text that only the loader can judge.
	hasVariable = `\$\{`
)

// ConfigSchema describes axsync.yaml.
func ConfigSchema() *jsonschema.Schema {
	schema := explorer{read: func(content []byte, p *probe) { parseConfig(content, nil, Options{Env: anyKey, probe: p}) }}.mapping(nil)
	schema.Schema, schema.Title = schemaDraft, ConfigFile
	return schema
}

// Schema describes one manifest of any kind.
func Schema() *jsonschema.Schema {
	schema := &jsonschema.Schema{
		Schema: schemaDraft, Title: "AX manifest", Types: []string{"object", "null"}, Required: []string{"kind"},
		Properties: map[string]*jsonschema.Schema{"kind": enum(documentKinds...)},
	}
	for _, kind := range documentKinds {
		version := versionOf(Kind(kind))
		ofKind := explorer{
			head: "apiVersion: " + version + "\nkind: " + kind + "\n",
			read: func(content []byte, p *probe) { parseFile("", content, &scope{probe: p}) },
		}.mapping(nil)
		ofKind.Properties["apiVersion"], ofKind.Properties["kind"] = enum(version), enum(kind)
		ofKind.PatternProperties["^api_version$"] = enum(version)
		if Kind(kind) != KindSettings {
			ofKind.Required = append(ofKind.Required, "metadata")
		}
		isKind := &jsonschema.Schema{Required: []string{"kind"}, Properties: map[string]*jsonschema.Schema{"kind": enum(kind)}}
		schema.AllOf = append(schema.AllOf, &jsonschema.Schema{If: isKind, Then: ofKind})
	}
	return schema
}

func enum(choices ...string) *jsonschema.Schema {
	schema := &jsonschema.Schema{}
	for _, choice := range choices {
		schema.Enum = append(schema.Enum, choice)
	}
	return schema
}

type explorer struct {
	// head is the keys that every document starts with.
	head string
	read func(content []byte, p *probe)
}

// try reads a document that has nothing but a node of one kind at a place.
func (e explorer) try(place []string, kind yaml.Kind) *probe {
	text := "&" + probeAnchor + " " + map[yaml.Kind]string{yaml.MappingNode: "{}", yaml.SequenceNode: "[x]", yaml.ScalarNode: "x"}[kind]
	for i, step := range slices.Backward(place) {
		switch {
		case i == 0:
			text = e.head + step + ": " + text
		case step == inList:
			text = "[" + text + "]"
		default:
			text = "{" + step + ": " + text + "}"
		}
	}
	if len(place) == 0 && e.head != "" {
		text = "&" + probeAnchor + "\n" + e.head
	}
	p := &probe{}
	e.read([]byte(text), p)
	return p
}

func (e explorer) schemaAt(place []string, step string) *jsonschema.Schema {
	place = append(slices.Clip(place), step)
	asMapping, asList, asScalar := e.try(place, yaml.MappingNode), e.try(place, yaml.SequenceNode), e.try(place, yaml.ScalarNode)
	var forms []*jsonschema.Schema
	if !asMapping.refused && !asList.refused && !asScalar.refused {
		return &jsonschema.Schema{}
	}
	if !asMapping.refused {
		forms = append(forms, e.mapping(place))
	}
	if !asList.refused {
		forms = append(forms, &jsonschema.Schema{Types: []string{"array", "null"}, Items: e.schemaAt(place, inList)})
	}
	if !asScalar.refused {
		forms = append(forms, asScalar.scalar())
	}
	if len(forms) == 1 {
		return forms[0]
	}
	return &jsonschema.Schema{AnyOf: forms}
}

var capital = regexp.MustCompile(`[A-Z]`)

func (e explorer) mapping(place []string) *jsonschema.Schema {
	schema := &jsonschema.Schema{
		Types: []string{"object", "null"}, Properties: map[string]*jsonschema.Schema{}, PatternProperties: map[string]*jsonschema.Schema{},
	}
	p := e.try(place, yaml.MappingNode)
	if !p.hasFields {
		schema.AdditionalProperties = e.schemaAt(place, anyKey)
		for _, field := range p.fields {
			schema.Properties[field] = e.schemaAt(place, field)
		}
		return schema
	}
	schema.AdditionalProperties = &jsonschema.Schema{Not: &jsonschema.Schema{}}
	for _, field := range p.fields {
		if strings.Contains("\n"+e.head, "\n"+field+":") && len(place) == 0 {
			continue
		}
		schema.Properties[field] = e.schemaAt(place, field)
		// As a pattern, the other spelling is accepted and not suggested.
		snake := strings.ToLower(capital.ReplaceAllString(field, "_$0"))
		if snake != field {
			schema.PatternProperties["^"+snake+"$"] = schema.Properties[field].CloneSchemas()
		} else if slices.Contains(p.required, field) {
			schema.Required = append(schema.Required, field)
		}
	}
	return schema
}

// scalar lets text stand for a number or a truth value, as the decoder does.
func (p *probe) scalar() *jsonschema.Schema {
	switch {
	case p.isBoolean:
		return &jsonschema.Schema{Types: []string{"boolean", "string", "null"}, Pattern: `^(true|True|TRUE|false|False|FALSE)$|` + hasVariable}
	case p.lowest != nil:
		return &jsonschema.Schema{Types: []string{"integer", "string", "null"}, Pattern: `^\d+$|` + hasVariable, Minimum: p.lowest, Maximum: p.highest}
	case p.choices != nil:
		return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{enum(p.choices...), {Types: []string{"string", "null"}, Pattern: hasVariable}}}
	}
	return &jsonschema.Schema{Types: []string{"string", "number", "boolean", "null"}}
}
