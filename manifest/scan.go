package manifest

import (
	"crypto/sha256"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"
)

// HomeMarker is a file in the embedded runtime's home. Agents write below it, so nothing there is a manifest.
const HomeMarker = ".axsync-home"

// file is what the loader knows of one path: a YAML file, a link, or a directory it left out.
type file struct {
	parsed
	path string
	// source is the path to read, which differs for a link. It is empty if there is nothing to read.
	source string
	hash   [sha256.Size]byte
	scope  *scope
	// passes lists the paths that a link leads through. A change to any of them may change it.
	passes []string
	// isFleet marks a directory with an axsync.yaml of its own.
	isFleet bool
}

// scanner finds the files at and below some paths.
type scanner struct {
	fsys      fs.FS
	selection selection
	found     []*file
}

func (s *scanner) note(name string, d Diagnostic) *file {
	f := &file{path: name}
	f.add(d)
	s.found = append(s.found, f)
	return f
}

// scan looks at a path whose parent is known to be a directory of the fleet.
func (s *scanner) scan(name string) {
	if name == "." {
		s.walk(name)
		return
	}
	if info, err := fs.Lstat(s.fsys, name); err == nil {
		s.visit(name, info.Mode().Type())
	} else if !isAbsent(err) && !s.selection.excludes(name) {
		s.note(name, unreadable(name, err))
	}
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func (s *scanner) visit(name string, mode fs.FileMode) {
	switch {
	case name == ConfigFile || s.selection.excludes(name):
	case mode.IsRegular() && !IsYAML(name) && !isKustomization(name):
	case isIgnored(s.fsys, name, mode.IsDir()):
	case strings.EqualFold(name, ConfigFile) || strings.EqualFold(name, "axsync.yml"):
		s.note(name, errorAt(Position{File: name}, "is not read as the fleet's settings", "name it "+ConfigFile))
	case mode.IsDir():
		if s.selection.mayInclude(name) {
			s.walk(name)
		}
	case mode&fs.ModeSymlink != 0:
		s.visitLink(name)
	case s.wantsFile(name):
		s.found = append(s.found, newFile(name, name, mode))
	}
}

func (s *scanner) wantsFile(name string) bool {
	return (IsYAML(name) || isKustomization(name)) && s.selection.includes(name)
}

func newFile(name, source string, mode fs.FileMode) *file {
	f := &file{path: name}
	if mode.IsRegular() {
		f.source = source
	} else {
		// Opening a pipe would wait for ever.
		f.add(unreadable(name, errors.New("it is not a regular file")))
	}
	return f
}

func (s *scanner) walk(dir string) {
	entries, err := fs.ReadDir(s.fsys, dir)
	if err != nil {
		s.note(dir, unreadable(dir, err))
		return
	}
	switch {
	case holds(entries, HomeMarker) && dir == ".":
		s.note(dir, errorAt(Position{File: HomeMarker}, "this directory is the embedded runtime's home, where tasks write", "set AXSYNC_HOME to another directory"))
		return
	case holds(entries, HomeMarker):
		return
	case dir != "." && holds(entries, ConfigFile) && !isIgnored(s.fsys, path.Join(dir, ConfigFile), false):
		s.note(dir, warningAt(Position{File: path.Join(dir, ConfigFile)}, "this directory is another fleet, and is left out",
			"list it under exclude in the outer "+ConfigFile)).isFleet = true
		return
	}
	for _, e := range entries {
		s.visit(path.Join(dir, e.Name()), e.Type())
	}
}

// enters reports whether a walk goes on below dir, given that it reaches dir.
func (s *scanner) enters(dir string) bool {
	if s.selection.excludes(dir) || !s.selection.mayInclude(dir) {
		return false
	}
	if info, err := fs.Lstat(s.fsys, dir); err != nil || !info.IsDir() || isIgnored(s.fsys, dir, true) {
		return false
	}
	return !slices.ContainsFunc([]string{ConfigFile, HomeMarker}, func(name string) bool {
		_, err := fs.Lstat(s.fsys, path.Join(dir, name))
		return !errors.Is(err, fs.ErrNotExist) && (name == HomeMarker || !isIgnored(s.fsys, path.Join(dir, name), false))
	})
}

func holds(entries []fs.DirEntry, name string) bool {
	_, found := slices.BinarySearchFunc(entries, name, func(entry fs.DirEntry, name string) int { return strings.Compare(entry.Name(), name) })
	return found
}

const excludeAdvice = "if it holds no manifests, list it under exclude in " + ConfigFile

func unreadable(name string, err error) Diagnostic {
	problem := errorAt(Position{File: name}, "cannot be read: "+causeOf(err), "")
	if name != ConfigFile && name != "." {
		problem.Fix = excludeAdvice
	}
	return problem
}

func causeOf(err error) string {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return err.Error()
}
