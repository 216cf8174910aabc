package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"go.yaml.in/yaml/v3"
)

// ProveAbsent returns nil if an object that the fleet lacks was really removed, and else says
// where it may still be. File is where it was last seen, or empty if that is not known.
//
// A valid revision has no file that could not be read, but it has files that were not: Git
// ignores them, their name is not a manifest's, they are encrypted, or a link to them leads
// nowhere. An object is absent when none of those defines it, and none that cannot be looked into
// is its file, or is named after it. Only what axsync.yaml leaves out is taken to be meant.
//
// The first call walks the revision's directories. Any goroutine may call it.
func (f *Fleet) ProveAbsent(key Key, file string) error {
	if f == nil || f.passedOver == nil {
		return nil
	}
	if key == configKey {
		return f.passedOver.proveConfigGone()
	}
	for name := key.Name; strings.Contains(name, "-") && key.Kind == KindTask; {
		name = name[:strings.LastIndex(name, "-")]
		if alone := f.Tasks.Get(Key{KindTask, key.Atespace, name}); alone != nil && alone.File == file {
			return cmp.Or(f.passedOver.proveAbsent(key, file), f.passedOver.proveMatrixGone(key, file))
		}
	}
	return f.passedOver.proveAbsent(key, file)
}

// passedOver is the part of a revision that was not read as manifests.
type passedOver struct {
	fsys      fs.FS
	selection selection
	// scope has only what a name can depend on.
	scope       *scope
	hasMatrices bool
	// illegible holds the files that were read, and showed no document, with the reason.
	illegible map[string]string

	mu       sync.Mutex
	search   *search
	searched time.Time
}

func (l *Loader) passedOver(fsys fs.FS) *passedOver {
	if l.options.Only != "" || l.options.Piped != nil {
		return nil // Such a part of a fleet removes nothing.
	}
	p := &passedOver{
		fsys: fsys, selection: l.config.selection, hasMatrices: len(l.config.scope.matrices.placed) > 0,
		scope: &scope{variables: l.config.scope.variables, atespace: l.config.scope.atespace}, illegible: map[string]string{},
	}
	for f := range l.tree.illegible {
		p.illegible[f.path] = f.illegible
	}
	return p
}

func (p *passedOver) proveAbsent(key Key, file string) error {
	if file != "" && (atOrAbove(file, p.selection.excludesByPattern) || !p.selection.includes(file)) && p.exists(file) {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	// A directory changes, also where no watcher looks.
	_, isOnDisk := p.fsys.(Checkout)
	if p.search == nil || isOnDisk && time.Since(p.searched) > searchLifetime {
		p.search = newSearch(p)
		p.searched = time.Now()
	}
	if place := p.search.definition(key, file); place != nil {
		return fmt.Errorf("%s still defines it, but is not read: %s; %s", place.path, place.cause, removalFix)
	}
	if place := p.search.tooMuch; place != nil {
		return fmt.Errorf("files that are not read, such as %s, hold over %d MiB of manifests, which is too much to search; list them under exclude in %s",
			place.path, maxSearchedBytes>>20, ConfigFile)
	}
	spots := p.search.blindSpots
	if i := slices.IndexFunc(spots, func(spot unreadPlace) bool { return Within(file, spot.path) }); i >= 0 && file != "" {
		return fmt.Errorf("its file %s cannot be read: %s; %s", file, spots[i].causeFor(file), removalFix)
	}
	if file != "" && showsNoKind(p.fsys, file) {
		return fmt.Errorf("its file %s holds no document with a kind, as a failed download or a cut leaves one; %s", file, removalFix)
	}
	if len(spots) == 0 || file != "" && p.exists(file) {
		return nil
	}
	if i := slices.IndexFunc(spots, func(spot unreadPlace) bool { return spot.mayHaveTaken(file) }); i >= 0 {
		return fmt.Errorf("it may be in %s, which cannot be read: %s; %s", spots[i].path, spots[i].cause, removalFix)
	}
	return nil
}

// showsNoKind reports whether a file has fields, none of which is a kind.
func showsNoKind(fsys fs.FS, file string) bool {
	content, _ := readLimited(fsys, file) // A file that is gone has no fields.
	hasFields, hasKind, d := false, false, &decoder{file: file, scope: &scope{}}
	_ = eachBoundedDocument(content, func(node *yaml.Node) { // The loader has reported what does not parse.
		hasFields = hasFields || node.Kind == yaml.MappingNode && len(node.Content) > 0
		hasKind = hasKind || topField(d.root(node), "kind").isSet()
	})
	return hasFields && !hasKind
}

// configKey is axsync.yaml's among the layers. It has no atespace, since it has a say in all.
var configKey = Key{Kind: KindSettings, Name: ConfigFile}

// proveConfigGone is for an axsync.yaml that had content, and is now blank or missing.
func (p *passedOver) proveConfigGone() error {
	if p.exists(ConfigFile) {
		return errors.New("the file is empty, as a failed command or a crash leaves one; restore it, or write {} in it if that is meant")
	}
	entries, err := fs.ReadDir(p.fsys, ".")
	for _, entry := range entries {
		if name := entry.Name(); stemOf(name) == stemOf(ConfigFile) && yamlInName.MatchString(name) && !leftoverName.MatchString(name) {
			return fmt.Errorf("it may be in %s, which is not read; rename that, or delete it if the removal is meant", name)
		}
	}
	return err
}

const searchLifetime = 2 * time.Second

const removalFix = "mend that, or delete it or list it under exclude in " + ConfigFile + " if the removal is meant"

func (p *passedOver) exists(name string) bool {
	_, err := fs.Stat(p.fsys, name)
	return err == nil
}

// unreadPlace is a file or a directory that the loader did not read.
type unreadPlace struct {
	path, cause string
	// target is where a link leads.
	target string
	// isAside says that it lies in a part that is not the fleet's, such as an ignored directory.
	isAside bool
}

func (u unreadPlace) causeFor(file string) string {
	if u.path == file {
		return u.cause
	}
	return "it lies in " + u.path + ", and " + u.cause
}

// mayHaveTaken reports whether a file that is gone may have moved here. With no name to go by, any place of the fleet will do.
func (u unreadPlace) mayHaveTaken(file string) bool {
	if file == "" {
		return !u.isAside
	}
	if u.isAside {
		return path.Base(u.path) == path.Base(file)
	}
	return slices.ContainsFunc(strings.Split(file, "/"), func(name string) bool {
		return stemOf(name) == stemOf(u.path) || u.target != "" && stemOf(name) == stemOf(u.target)
	})
}

// stemOf is a file's name with no directory, extension or case.
func stemOf(name string) string {
	stem, _, _ := strings.Cut(strings.TrimLeft(path.Base(name), "."), ".")
	return strings.ToLower(stem)
}
