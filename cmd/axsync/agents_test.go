package main

import (
	"archive/tar"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/axsync/axsync/internal/runtime/sandbox/image/imagetest"
)

func TestAgents(t *testing.T) {
	registry := imagetest.Registry(t, nil)
	runScripts(t, "testdata/agents", map[string]scriptCommand{
		"need-programs": needPrograms, "use-terminal": useTerminal,
		// start-outside serves a private Git host, a model that repeats its key, and the directory "served".
		"start-outside": func(ts *testscript.TestScript, _ bool, _ []string) {
			serveOutside(ts, map[string]http.Handler{
				"git.example.com": privateGit(ts), "files.example.com": http.FileServer(http.Dir(ts.MkAbs("served"))),
				"api.openai.com": http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, `{"answer": "trusted"}`) }),
			})
		},
		// push-system USER PATH... stores an image of those programs and directories of this machine,
		// and of the directory "image". It sets $IMAGE.
		"push-system": func(ts *testscript.TestScript, _ bool, args []string) {
			files := systemCopy{ts: ts, seen: map[string]bool{}}
			for _, path := range args[1:] {
				if !filepath.IsAbs(path) {
					path = systemProgram(ts, path)
				}
				files.add(path)
			}
			ts.Setenv("IMAGE", imagetest.Push(testOf(ts), registry, v1.Config{User: args[0]}, files.layer, layerOf(ts, ts.MkAbs("image"))))
		},
	})
}

// systemCopy collects files of this machine, with the links that lead to them and the libraries that they need.
type systemCopy struct {
	ts    *testscript.TestScript
	seen  map[string]bool
	layer imagetest.Layer
}

var absolutePath = regexp.MustCompile(`\s(/\S+)`)

func (c *systemCopy) add(path string) {
	if c.seen[path] || path == "/" {
		return
	}
	c.seen[path] = true
	for dir := filepath.Dir(path); dir != "/"; dir = filepath.Dir(dir) {
		if target, err := os.Readlink(dir); err == nil && !c.seen[dir] {
			c.seen[dir] = true
			c.layer = append(imagetest.Layer{{Name: dir, Text: target, Type: tar.TypeSymlink}}, c.layer...)
		}
	}
	info, err := os.Lstat(path)
	switch {
	case err != nil: // a link to a package that is not installed
	case info.Mode()&fs.ModeSymlink != 0:
		target, _ := os.Readlink(path)
		c.layer = append(c.layer, imagetest.Entry{Name: path, Text: target, Type: tar.TypeSymlink})
		if !filepath.IsAbs(target) {
			dir, _ := filepath.EvalSymlinks(filepath.Dir(path))
			target = filepath.Join(dir, target)
		}
		c.add(target)
	case info.IsDir():
		entries, _ := os.ReadDir(path)
		for _, entry := range entries {
			c.add(filepath.Join(path, entry.Name()))
		}
	default:
		text := c.ts.ReadFile(path)
		c.layer = append(c.layer, imagetest.Entry{Name: path, Text: text})
		if strings.HasPrefix(text, "\x7fELF") {
			libraries, _ := exec.Command("ldd", path).Output()
			for _, match := range absolutePath.FindAllStringSubmatch(string(libraries), -1) {
				c.add(match[1])
			}
		}
	}
}

func layerOf(ts *testscript.TestScript, dir string) (layer imagetest.Layer) {
	ts.Check(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			layer = append(layer, imagetest.Entry{Name: strings.TrimPrefix(path, dir), Text: ts.ReadFile(path)})
		}
		return err
	}))
	return layer
}
