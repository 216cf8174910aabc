package manifest

import (
	"slices"
)

// probeAnchor marks the node whose reading a probe notes.
const probeAnchor = "probe"

// probe notes how the decoder reads one node. A scope has one only while a schema is made.
type probe struct {
	// refused says that the node is a mapping, a list or a scalar where another is wanted.
	refused bool

	hasFields        bool
	path             string
	fields, required []string

	choices         []string
	isBoolean       bool
	lowest, highest *float64
}

// probed returns nil unless v is the probed node.
func (v value) probed() *probe {
	if v.d.probe == nil || v.node == nil || v.node.Anchor != probeAnchor {
		return nil
	}
	return v.d.probe
}

func (p *probe) noteRefusal() {
	if p != nil {
		p.refused = true
	}
}

func (p *probe) noteFieldAmongKeys(name string) {
	if p != nil {
		p.fields = []string{name}
	}
}

func (p *probe) noteFields(path string, known []string) {
	if p != nil {
		p.hasFields, p.path, p.fields = true, path, known
	}
}

func (p *probe) noteMissing(v value) {
	if p != nil && v.node == nil && v.anchor.Anchor == probeAnchor && v.parent == p.path && slices.Contains(p.fields, v.name) {
		p.required = append(p.required, v.name)
	}
}

func (p *probe) noteBoolean() {
	if p != nil {
		p.isBoolean = true
	}
}

func (p *probe) noteChoices(choices []string) {
	if p != nil {
		p.choices = choices
	}
}

func (p *probe) noteBounds(lowest, highest int) {
	if p != nil {
		p.lowest, p.highest = new(float64(lowest)), new(float64(highest))
	}
}
