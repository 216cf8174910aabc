package manifest

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// ErrEmptyPath is the error for a path of no characters, as a script's unset variable gives.
var ErrEmptyPath = errors.New("the path is empty; give it a value, or leave it out")

// FindRoot returns the fleet root for a path on disk: the nearest directory at or above it,
// within its Git work tree, that holds axsync.yaml. With none it is the path itself, or a
// file's directory. Root is absolute; below leads from it to the path, and may be ".".
func FindRoot(name string) (root, below string, err error) {
	if name == "" {
		return "", "", ErrEmptyPath
	}
	info, err := os.Stat(name)
	if err != nil {
		return "", "", err
	}
	dir, err := filepath.Abs(name)
	if err != nil {
		return "", "", err
	}
	file := "."
	if !info.IsDir() {
		dir, file = filepath.Dir(dir), filepath.Base(dir)
	}
	physical, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return "", "", err
	}
	root, below, err = climb(os.Lstat, physical, file)
	if root == physical {
		// The directory's name is the fleet's default name, so it stays as the user spelled it.
		root = dir
	}
	return root, below, err
}

// FindRootFS is FindRoot inside a tree. Root is relative to the top of fsys.
func FindRootFS(fsys fs.FS, name string) (root, below string, err error) {
	dir, file := path.Clean(name), "."
	info, err := fs.Stat(fsys, dir)
	if err != nil {
		return "", "", err
	}
	if !info.IsDir() {
		dir, file = path.Dir(dir), path.Base(dir)
	}
	return climb(func(name string) (fs.FileInfo, error) { return fs.Lstat(fsys, name) }, dir, file)
}

func climb(lstat func(string) (fs.FileInfo, error), start, file string) (root, below string, err error) {
	below = file
	for dir := start; ; dir, below = path.Dir(dir), path.Join(path.Base(dir), below) {
		if _, err := lstat(path.Join(dir, ConfigFile)); err == nil {
			if below == ConfigFile {
				below = "."
			}
			return dir, below, nil
		} else if !errors.Is(err, fs.ErrNotExist) {
			return "", "", err
		}
		if _, err := lstat(path.Join(dir, ".git")); err == nil || dir == path.Dir(dir) {
			break
		}
	}
	return start, file, nil
}

// Within reports whether name is dir or lies below it. Both are clean.
func Within(name, dir string) bool {
	rest, found := strings.CutPrefix(name, dir)
	return dir == "." || found && (rest == "" || rest[0] == '/' || dir == "/")
}
