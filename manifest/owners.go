package manifest

import (
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Owner ties a team's files to its atespaces, and those to its reviewers.
type Owner struct {
	Paths     []string `json:"paths"`
	Atespaces []string `json:"atespaces"`
	// Approvers is nil for an entry that only confines its files.
	Approvers []string `json:"approvers,omitempty"`
	Position
}

// Name tells an entry from the others of its policy.
func (o Owner) Name() string { return strings.Join(o.Paths, ", ") }

// HasFile reports whether a pattern matches the file, or a directory above it.
func (o Owner) HasFile(file string) bool {
	return slices.ContainsFunc(o.Paths, func(pattern string) bool {
		return doublestar.MatchUnvalidated(pattern, file) || doublestar.MatchUnvalidated(pattern+"/**", file)
	})
}

// HasAtespace reports whether the atespace is one of the entry's.
func (o Owner) HasAtespace(atespace string) bool {
	return slices.ContainsFunc(o.Atespaces, func(pattern string) bool { return doublestar.MatchUnvalidated(pattern, atespace) })
}

func (v value) owner(names map[string]bool) Owner {
	f := v.fields("paths", "atespaces", "approvers")
	paths, atespaces := f.get("paths").required(), f.get("atespaces").required()
	owner := Owner{Approvers: f.get("approvers").someWords(value.approver), Position: v.position()}
	faults := v.d.faults
	owner.Paths, owner.Atespaces = distinct(paths.pathPatterns()), atespaces.words(value.namePattern)
	if v.d.faults == faults && (len(owner.Paths) == 0 || len(owner.Atespaces) == 0) {
		v.fail("needs at least one path and one atespace", `write {paths: ["teams/a/**"], atespaces: ["a-*"]}`)
	}
	paths.unique(owner.Name(), names)
	return owner
}

// Object returns what every kind has, or only the key for an object that the fleet lacks.
func (f *Fleet) Object(key Key) Object {
	switch {
	case f.Tasks.Get(key) != nil:
		return f.Tasks.Get(key).Object
	case f.Workspaces.Get(key) != nil:
		return f.Workspaces.Get(key).Object
	case f.Gateways.Get(key) != nil:
		return f.Gateways.Get(key).Object
	case f.Models.Get(key) != nil:
		return f.Models.Get(key).Object
	}
	return Object{Key: key}
}

// LayerFiles lists the files of the Settings documents and bases that have a say in the Gateway.
func (g *Gateway) LayerFiles() []string { return g.layerFiles }
