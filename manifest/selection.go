package manifest

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// selection decides by name alone which paths belong to the fleet. A pattern that matches a
// directory covers everything below it.
type selection struct {
	exclude []string
	// include is empty when every path is included.
	include []string
	// elsewhere holds what the other environments include.
	elsewhere []string
}

// IsYAML reports whether a file is named like one that holds manifests.
func IsYAML(name string) bool {
	extension := path.Ext(name)
	return strings.EqualFold(extension, ".yaml") || strings.EqualFold(extension, ".yml")
}

// excludes looks at the path itself. Callers have looked at the directories above it.
func (s selection) excludes(name string) bool {
	base := path.Base(name)
	return base == ".git" || base == ".github" || s.excludesByPattern(name)
}

func (s selection) excludesByPattern(name string) bool { return matchesAny(s.exclude, name) }

// isAnotherEnvironments reports whether a path is left out here and included there.
func (s selection) isAnotherEnvironments(name string) bool {
	return !s.includes(name) && len(s.elsewhere) > 0 && selection{include: s.elsewhere}.includes(name)
}

// anyMayInclude is mayInclude for all environments together.
func (s selection) anyMayInclude(dir string) bool {
	return s.mayInclude(dir) || len(s.elsewhere) > 0 && selection{include: s.elsewhere}.mayInclude(dir)
}

func (s selection) includes(name string) bool {
	return len(s.include) == 0 || atOrAbove(name, func(dir string) bool { return matchesAny(s.include, dir) })
}

// mayInclude reports whether anything below a directory could be included.
func (s selection) mayInclude(dir string) bool {
	return len(s.include) == 0 || slices.ContainsFunc(s.include, func(pattern string) bool {
		base, rest := doublestar.SplitPattern(pattern)
		if !strings.ContainsAny(rest, `*?[{\`) {
			base = path.Join(base, rest)
		}
		return Within(dir, base) || Within(base, dir)
	})
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return doublestar.MatchUnvalidated(pattern, name) })
}

// atOrAbove reports whether test holds for a path or for a directory between it and the root.
func atOrAbove(name string, test func(string) bool) bool {
	for ; name != "."; name = path.Dir(name) {
		if test(name) {
			return true
		}
	}
	return false
}
