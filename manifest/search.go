package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// search looks through what a loader passed over.
type search struct {
	*passedOver
	// defined leads from an object to an unread file that holds it.
	defined map[Key]*unreadPlace
	// unparsed holds the files that have a sign of a manifest and are not YAML, such as templates.
	unparsed map[*unreadPlace][]byte
	// blindSpots cannot be looked into.
	blindSpots []unreadPlace
	// byStem holds the other files, of which only the namesakes of an object's file are opened.
	byStem map[string][]unreadPlace
	// parsedBytes counts the manifests that were found, and tooMuch is where they passed the limit.
	parsedBytes int
	tooMuch     *unreadPlace
}

var (
	yamlInName = regexp.MustCompile(`(?i)\.ya?ml`)
	// likelyName is a manifest's with a slip in its extension, or in another format.
	likelyName = regexp.MustCompile(`(?i)\.([yaml]{2,5}|json|txt)$`)
	// leftoverName is a copy that an editor or a merge makes unasked.
	leftoverName = regexp.MustCompile(`^\.?#|~$|\.(sw[a-p]|orig|rej)$`)
)

func newSearch(p *passedOver) *search {
	s := &search{passedOver: p, defined: map[Key]*unreadPlace{}, unparsed: map[*unreadPlace][]byte{}, byStem: map[string][]unreadPlace{}}
	for _, name := range slices.Sorted(maps.Keys(p.illegible)) {
		s.blindSpots = append(s.blindSpots, unreadPlace{path: name, cause: p.illegible[name]})
	}
	s.walk(".", "")
	return s
}

// walk visits a directory. Aside says why the loader does not, if it does not.
func (s *search) walk(dir, aside string) {
	entries, err := fs.ReadDir(s.fsys, dir)
	switch {
	case err != nil:
		s.blindSpots = append(s.blindSpots, unreadPlace{path: dir, cause: causeOf(err), isAside: aside != ""})
		return
	case holds(entries, HomeMarker):
		// Agents write there, so what it holds must not decide anything.
		s.blindSpots = append(s.blindSpots, unreadPlace{path: dir, cause: "its file " + HomeMarker + " marks it as the embedded runtime's home", isAside: true})
		return
	case aside == "" && dir != "." && holds(entries, ConfigFile) && !isIgnored(s.fsys, path.Join(dir, ConfigFile), false):
		aside = "the " + ConfigFile + " in " + dir + " makes it another fleet's, which can take the task over with `axsync adopt`"
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		if entry.Name() != ".git" && !s.selection.excludesByPattern(name) && !leftoverName.MatchString(entry.Name()) {
			s.visit(name, entry.Type(), aside, entries)
		}
	}
}

func (s *search) visit(name string, mode fs.FileMode, aside string, siblings []fs.DirEntry) {
	switch {
	case aside != "":
	case isIgnored(s.fsys, name, mode.IsDir()):
		aside = "Git ignores it"
	case path.Base(name) == ".github":
		aside = "it is in .github"
	case s.selection.isAnotherEnvironments(name):
		if mode.IsDir() && s.selection.mayInclude(name) {
			s.walk(name, "")
		}
		return
	case !s.selection.includes(name) && (!mode.IsDir() || !s.selection.anyMayInclude(name)):
		aside = "no environment includes it"
	}
	place := unreadPlace{path: name, cause: cmp.Or(aside, "its name does not end in .yaml or .yml"), isAside: aside != ""}
	if mode&fs.ModeSymlink != 0 {
		s.visitLink(place)
		return
	}
	base := path.Base(name)
	switch ending := yamlInName.FindStringIndex(base); {
	case mode.IsDir():
		s.walk(name, aside)
	case !mode.IsRegular(), aside == "" && IsYAML(name):
	case ending != nil && !IsYAML(name) && holds(siblings, base[:ending[1]]):
		// It is a backup, or the template, of the file beside it.
	case ending != nil, aside == "" && likelyName.MatchString(base):
		s.open(place)
	default:
		s.byStem[stemOf(name)] = append(s.byStem[stemOf(name)], place)
	}
}

// visitLink needs no more than that it leads somewhere: the walk gets there under its own name.
func (s *search) visitLink(place unreadPlace) {
	if _, _, _, err := followLink(s.fsys, place.path); err != nil {
		place.cause = causeOf(err)
		place.target, _ = fs.ReadLink(s.fsys, place.path) // It only adds a name to go by.
		s.blindSpots = append(s.blindSpots, place)
	}
}

func (s *search) open(place unreadPlace) {
	if s.tooMuch != nil {
		return
	}
	content, err := readIfPromising(s.fsys, place.path)
	isNamedAsYAML := yamlInName.MatchString(path.Base(place.path))
	switch form := disguiseOf(content); {
	case errors.Is(err, errNoSign):
	case err != nil:
		place.cause = causeOf(err)
		s.blindSpots = append(s.blindSpots, place)
	case form != nil && isNamedAsYAML:
		place.cause = form.cause
		s.blindSpots = append(s.blindSpots, place)
	case hasSign(content) && s.parsedBytes+len(content) > maxSearchedBytes:
		s.tooMuch = &place
	case hasSign(content):
		s.parsedBytes += len(content)
		if err := s.noteDefinitions(content, &place); err != nil && isNamedAsYAML {
			s.unparsed[&place] = content
		}
	case isNamedAsYAML && !IsYAML(place.path) && (!utf8.Valid(content) || bytes.Contains(content, []byte("ENC["))):
		place.cause = "it is encrypted or compressed"
		s.blindSpots = append(s.blindSpots, place)
	}
}

func (s *search) noteDefinitions(content []byte, place *unreadPlace) error {
	return eachBoundedDocument(content, func(node *yaml.Node) {
		root := (&decoder{scope: s.scope}).root(node)
		if root.is(yaml.MappingNode) && meantForAX(root) {
			object := Object{Key: Key{Kind: Kind(topField(root, "kind").literal())}}
			topField(root, "metadata").metadata(&object)
			s.defined[object.Key] = cmp.Or(s.defined[object.Key], place)
		}
	})
}

// definition finds an unread file that defines an object, which was last seen in file.
func (s *search) definition(key Key, file string) *unreadPlace {
	if file != "" {
		for _, place := range s.byStem[stemOf(file)] {
			s.open(place)
		}
		delete(s.byStem, stemOf(file))
	}
	// A matrix names its members after their Task.
	for name := key.Name; name != ""; name = name[:max(strings.LastIndex(name, "-"), 0)] {
		if place := s.defined[Key{key.Kind, key.Atespace, name}]; place != nil {
			return place
		}
		if !s.hasMatrices {
			break
		}
	}
	if len(s.unparsed) == 0 {
		return nil
	}
	mention := regexp.MustCompile(`\bname["']?:\s*["']?` + regexp.QuoteMeta(key.Name) + `([^\w-]|$)`)
	var first *unreadPlace
	for place, content := range s.unparsed {
		if (first == nil || place.path < first.path) && (mention.Match(content) || stemOf(place.path) == stemOf(file) && !s.exists(file)) {
			first = place
		}
	}
	return first
}
