package source

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
)

// workTree is one look at the checkout of a repository.
type workTree struct {
	top string
	// rules come from the user's and the repository's settings, below those of any file in the tree.
	rules pathRules
	// overrides outrank them all.
	overrides            pathRules
	ignoresCase, maySkip bool
	index                func() (*tracked, error)
	head                 func() (fs.FS, error)
}

// plainTree is a directory outside Git. Its .gitignore files count as they will after `git init`.
func plainTree(top string) *workTree {
	return &workTree{top: top, index: func() (*tracked, error) { return &tracked{}, nil }}
}

// workTreeAt returns nil unless a directory is the top of a work tree.
func workTreeAt(top string) *workTree {
	gitDir, commonDir, err := locateGitDir(filepath.Join(top, ".git"))
	if err != nil {
		return nil
	}
	home, _ := os.UserHomeDir() // without one there are no settings in it
	configDir := filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "git")
	files := []string{filepath.Join(configDir, "config"), filepath.Join(home, ".gitconfig")}
	if global := os.Getenv("GIT_CONFIG_GLOBAL"); global != "" {
		files = []string{global}
	}
	settings := readGitConfig(append(files, filepath.Join(commonDir, "config"))...)
	core := settings.Section("core")
	userFile := func(option, usual string) string {
		if below, inHome := strings.CutPrefix(core.Option(option), "~/"); inHome {
			return filepath.Join(home, below)
		}
		return cmp.Or(core.Option(option), filepath.Join(configDir, usual))
	}

	tree := plainTree(top)
	tree.rules = tree.rules.withIgnoreFile(userFile("excludesFile", "ignore"), ".").
		withIgnoreFile(filepath.Join(commonDir, "info", "exclude"), ".").
		withAttributesFile(userFile("attributesFile", "attributes"), ".")
	tree.overrides = tree.overrides.withAttributesFile(filepath.Join(commonDir, "info", "attributes"), ".")
	if cmp.Or(settings.Section("extensions").Option("objectFormat"), "sha1") != "sha1" {
		return tree // its files can be checked, and every command that needs its history refuses it
	}
	tree.ignoresCase, tree.maySkip = core.Option("ignoreCase") == "true", maySkipFiles(gitDir)
	tree.index = sync.OnceValues(func() (*tracked, error) { return readIndex(gitDir) })
	tree.head = sync.OnceValues(func() (fs.FS, error) {
		// Its descriptors are released when it is collected.
		repository, err := openPath(top)
		if err != nil {
			return nil, err
		}
		head, err := repository.At("HEAD")
		return head.FS, err
	})
	return tree
}

// checkPin refuses a submodule's checkout that lacks what its superproject pins, as after a
// plain `git pull`. One that has moved on from there is the user's work in progress.
func checkPin(dir string, pin plumbing.Hash) error {
	const fix = "run `git submodule update --init --recursive`"
	repository, err := openGitDir(filepath.Join(dir, ".git"))
	if errors.Is(err, ErrNoRepository) {
		return errors.New("it is a submodule that is not checked out; " + fix)
	} else if err != nil {
		return err
	}
	defer repository.Close()
	head, _, err := repository.Head()
	if err != nil || head == pin.String() {
		return err
	}
	if isAhead, err := repository.IsStrictAncestor(pin.String(), head); isAhead || err != nil {
		return err
	}
	return fmt.Errorf("it is a submodule at commit %.7s, and the repository pins %.7s; %s, or pin this one with `git add`", head, pin, fix)
}
