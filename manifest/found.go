package manifest

import (
	"slices"
	"strings"
)

const maxFleetsNamed = 10

// notFound reports a command that has missed its fleet, which must not pass for an empty one.
func (l *Loader) notFound() (errs []Diagnostic) {
	if l.config.unusable || l.options.Piped != nil {
		return nil
	}
	for _, pattern := range l.config.selection.include {
		if !l.tree.holdsMatch(".", selection{include: []string{pattern}}) {
			errs = append(errs, errorAt(Position{File: ConfigFile}, "the include pattern "+quote(pattern)+" matches no YAML file", "correct it, or drop it"))
		}
	}
	if l.configText != nil || l.configFailed || l.tree.documents > 0 || len(l.tree.invalid) > 0 {
		return errs
	}
	if l.options.Only != "" {
		return []Diagnostic{errorAt(Position{File: l.options.Only}, "holds no manifests", "")}
	}
	var fleets []string
	for name, f := range l.tree.files {
		if f.isFleet {
			fleets = append(fleets, name)
		}
	}
	if fleets == nil {
		return nil // It may be a fleet whose last manifest is gone, which only the state can tell.
	}
	slices.Sort(fleets)
	if len(fleets) > maxFleetsNamed {
		fleets = append(fleets[:maxFleetsNamed], "…")
	}
	return []Diagnostic{errorAt(Position{}, onlyFleetsBelow+strings.Join(fleets, ", "), "give the path of one")}
}

const onlyFleetsBelow = "no fleet is here, only the fleets below: "

// HoldsNoFleet reports whether the error is that a directory has fleets below it, and is none itself.
func (d Diagnostic) HoldsNoFleet() bool { return strings.HasPrefix(d.Message, onlyFleetsBelow) }

// holdsMatch reports whether the selection has a file at or below a path, or a place that could not be read.
func (t *tree) holdsMatch(name string, s selection) bool {
	if f := t.files[name]; f != nil {
		return !f.isFleet && (s.includes(name) || len(f.errors) > 0 && s.mayInclude(name))
	}
	if name != "." && !s.mayInclude(name) {
		return false
	}
	for child := range t.children.at(name) {
		if t.holdsMatch(child, s) {
			return true
		}
	}
	return false
}
