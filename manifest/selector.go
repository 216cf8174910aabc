package manifest

import (
	"github.com/bmatcuk/doublestar/v4"
	"go.yaml.in/yaml/v3"
)

// Selector chooses objects. Name and Atespace are globs.
type Selector struct {
	// Kind is empty for any kind.
	Kind     Kind              `json:"kind,omitempty"`
	Name     string            `json:"name"`
	Atespace string            `json:"atespace"`
	Labels   map[string]string `json:"labels,omitempty"`
}

// Matches reports whether the object is chosen. A matrix's name stands for each of its members.
func (s Selector) Matches(object Object) bool {
	for key, want := range s.Labels {
		if got, ok := object.Labels[key]; !ok || got != want {
			return false
		}
	}
	return (s.Kind == "" || s.Kind == object.Kind) && object.answersTo(s.Name) && doublestar.MatchUnvalidated(s.Atespace, object.Atespace)
}

func (o Object) answersTo(pattern string) bool {
	return doublestar.MatchUnvalidated(pattern, o.Name) || o.Matrix != "" && doublestar.MatchUnvalidated(pattern, o.Matrix)
}

func selectorIn(match fields) Selector {
	s := Selector{Name: match.get("name").namePattern(), Atespace: match.get("atespace").namePattern()}
	if labels := match.get("labels").labels(); len(labels) > 0 {
		s.Labels = labels
	}
	return s
}

func (v value) namePattern() string {
	if !v.isSet() {
		return "*"
	}
	pattern := v.word()
	if v.is(yaml.ScalarNode) && !isNamePattern(pattern) {
		v.fail("is not a valid pattern", "")
	}
	return pattern
}

func isNamePattern(pattern string) bool { return pattern != "" && doublestar.ValidatePattern(pattern) }
