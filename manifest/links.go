package manifest

import (
	"errors"
	"io/fs"
	"path"
	"strings"
)

var (
	errLeavesRoot  = errors.New("it is a symbolic link that leads out of the fleet's root")
	errDangling    = errors.New("it is a symbolic link to a path that does not exist")
	errLinkIgnored = errors.New("it is a symbolic link to a path that Git ignores")
	errLinkLoop    = errors.New("it is a symbolic link in a loop")
	errLinkedDir   = errors.New("it is a symbolic link to a directory that is not read under its own name, and links to directories are not followed")
)

// visitLink reads a linked file, unless the fleet has that file under its own name too.
// Links to directories are never followed, so no walk can loop.
func (s *scanner) visitLink(name string) {
	wanted := s.wantsFile(name)
	if !wanted && !s.selection.mayInclude(name) {
		return
	}
	link := &file{path: name}
	destination, mode, passes, err := followLink(s.fsys, name)
	switch {
	case errors.Is(err, errDangling), errors.Is(err, errLinkIgnored), errors.Is(err, errLinkLoop):
		// No commit has anything behind it. Emacs locks an open file with such a link.
		if wanted && !strings.HasPrefix(path.Base(name), ".#") {
			link.add(unreadable(name, err))
		}
	case errors.Is(err, errLeavesRoot) && !wanted:
		// One with an extension is a file's, and with no manifest's extension holds none.
		if path.Ext(strings.TrimLeft(path.Base(name), ".")) == "" {
			link.add(warningAt(Position{File: name}, "is not followed: "+err.Error(), excludeAdvice))
		}
	case err != nil:
		link.add(unreadable(name, err))
	case mode.IsDir():
		if destination != "." && !s.reaches(destination, true) {
			link.add(unreadable(name, errLinkedDir))
		}
	case wanted && (!IsYAML(destination) || !s.reaches(destination, false)):
		link = newFile(name, destination, mode)
	}
	link.passes = passes
	s.found = append(s.found, link)
}

// reaches reports whether a path free of links is read under its own name.
func (s *scanner) reaches(name string, isDir bool) bool {
	dir := name
	if !isDir {
		dir = path.Dir(name)
	}
	return s.selection.includes(name) && !s.selection.excludes(name) &&
		!atOrAbove(dir, func(dir string) bool { return !s.enters(dir) })
}

// followLink resolves a link step by step, to learn every path that its meaning depends on.
func followLink(fsys fs.FS, name string) (destination string, mode fs.FileMode, passes []string, err error) {
	destination, mode = ".", fs.ModeDir
	steps := strings.Split(name, "/")
	for hops := 0; len(steps) > 0; {
		next := path.Join(destination, steps[0])
		steps = steps[1:]
		if Within(next, "..") {
			return "", 0, passes, errLeavesRoot
		}
		passes = append(passes, next)
		info, err := fs.Lstat(fsys, next)
		switch {
		case isAbsent(err):
			return "", 0, passes, errDangling
		case err != nil:
			return "", 0, passes, err
		case hops > 0 && isIgnored(fsys, next, info.IsDir()):
			return "", 0, passes, errLinkIgnored
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			destination, mode = next, info.Mode().Type()
			continue
		}
		if hops++; hops > maxLinkHops {
			return "", 0, passes, errLinkLoop
		}
		text, err := fs.ReadLink(fsys, next)
		if err == nil && path.IsAbs(text) {
			err = errLeavesRoot
		}
		if err != nil {
			return "", 0, passes, err
		}
		steps = append(strings.Split(text, "/"), steps...)
	}
	return destination, mode, passes, nil
}
