package sync

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/policy"
)

// Desired reads one fleet out of a series of revisions, at a cost that follows what
// changed between them.
type Desired struct {
	// Path is the fleet, or a part of it, within the revisions.
	Path    string
	Options manifest.Options

	loader   *manifest.Loader
	root     string
	loneFile bool
}

// Loaded is one revision of a fleet.
type Loaded struct {
	manifest.Result
	Commit, Subject string
	// Root is the fleet's root within the revision, and Below is Path within Root.
	Root, Below string
	// FS is the fleet's root.
	FS fs.FS
	// LoneFile says that Below is a file with no axsync.yaml to make a fleet of its neighbours.
	LoneFile bool
	// Whole says that Changed does not lead from the revision before.
	Whole bool
}

// Load reads a revision. Its Changed must lead from the one that Load saw last.
func (d *Desired) Load(revision source.Revision) (*Loaded, error) {
	root, below, err := manifest.FindRootFS(revision.FS, d.Path)
	if err != nil {
		// The changes of this revision go unseen, so the next one is read whole.
		d.loader = nil
		return nil, err
	}
	fsys, err := fs.Sub(revision.FS, root)
	if err != nil {
		d.loader = nil
		return nil, err
	}
	loaded := &Loaded{Commit: revision.Commit, Subject: revision.Subject, Root: root, Below: below, FS: fsys}
	if below != "." {
		_, err := fs.Stat(fsys, manifest.ConfigFile)
		loaded.LoneFile = err != nil
	}
	loaded.Whole = d.loader == nil || root != d.root || loaded.LoneFile != d.loneFile
	if loaded.Whole {
		options := d.Options
		options.CheckPolicy = func(text *manifest.Policy) []manifest.Diagnostic {
			_, diagnostics := policy.Compile(text)
			return diagnostics
		}
		if loaded.LoneFile {
			options.Only = below
		}
		d.loader, d.root, d.loneFile = manifest.NewLoader(options), root, loaded.LoneFile
	}
	if changed, isKnown := pathsUnder(root, revision.Changed); isKnown && !revision.Whole && !loaded.Whole {
		loaded.Result = d.loader.Update(fsys, changed)
	} else {
		loaded.Result = d.loader.Load(fsys)
	}
	return loaded, nil
}

// Loader is the one that read the last revision.
func (d *Desired) Loader() *manifest.Loader { return d.loader }

// Forget frees all that only the next revision would need.
func (d *Desired) Forget() { d.loader = nil }

// pathsUnder makes paths relative to root. It gives up when root itself was replaced.
func pathsUnder(root string, paths []string) (under []string, isKnown bool) {
	if root == "." {
		return paths, true
	}
	for _, name := range paths {
		if rest, isUnder := strings.CutPrefix(name, root+"/"); isUnder {
			under = append(under, rest)
		} else if strings.HasPrefix(root+"/", name+"/") {
			return nil, false
		}
	}
	return under, true
}

// IsNarrowed reports whether Path names only a part of the fleet.
func (l *Loaded) IsNarrowed() bool { return l.Below != "." }

// CheckFound fails for a valid revision in which Path names nothing. An axsync.yaml makes an
// empty fleet of it, and so do recorded tasks, which the caller must ask the state about.
func (l *Loaded) CheckFound() error {
	if l.IsNarrowed() && len(l.Fleet.Under(l.Below)) == 0 {
		return fmt.Errorf("%s holds no manifests that its fleet reads; check the path, and what exclude and .gitignore leave out", l.Below)
	}
	if _, err := fs.Lstat(l.FS, manifest.ConfigFile); err != nil && l.Fleet.Tasks.Len() == 0 && len(l.Fleet.Under(".")) == 0 {
		return errors.New("no fleet is here: there is no " + manifest.ConfigFile + " and no manifest; give the fleet's path, or start one with `axsync init`")
	}
	return nil
}

// Request asks for a plan of all that Path names.
func (l *Loaded) Request() Request {
	request := Request{Fleet: l.Fleet, Commit: l.Commit}
	if l.IsNarrowed() {
		request.Partial, request.Narrowed, request.Keys = true, true, l.Fleet.Under(l.Below)
	}
	return request
}
