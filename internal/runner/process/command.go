package process

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// ErrNotOnPath means that a command names no program that is there.
var ErrNotOnPath = errors.New("no such program on the task's PATH")

// Program is exec.LookPath for the command's PATH and directory instead of ours.
func (c Command) Program() (string, error) {
	name := c.Args[0]
	if strings.Contains(name, "/") {
		return name, nil
	}
	for _, dir := range filepath.SplitList(c.Env["PATH"]) {
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(c.Dir, dir)
		}
		if path := filepath.Join(dir, name); IsExecutable(path) {
			return path, nil
		}
	}
	return "", fmt.Errorf("%q: %w", name, ErrNotOnPath)
}

// IsExecutable reports whether path is a program.
func IsExecutable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

func (c Command) environ() []string {
	environ := []string{}
	for name, value := range c.Env {
		environ = append(environ, name+"="+value)
	}
	if _, set := c.Env["PWD"]; !set {
		environ = append(environ, "PWD="+c.Dir)
	}
	slices.Sort(environ)
	return environ
}
