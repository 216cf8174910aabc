package clone

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/axsync/axsync/launch"
)

const maxSubmoduleDepth = 8

// Submodules fills the submodules of a checkout that Into made from repo, and theirs.
// It leaves one that cannot be had empty, goes on, and names it in the error.
func Submodules(ctx context.Context, dir string, repo launch.Repo, trustBundle []byte) error {
	return submodules(ctx, dir, repo.URL, trustBundle, maxSubmoduleDepth)
}

func submodules(ctx context.Context, dir, remote string, trustBundle []byte, levels int) error {
	repository, err := git.PlainOpen(dir)
	if err != nil {
		return err
	}
	tree, modules, err := listSubmodules(repository)
	if err != nil || len(modules) == 0 {
		return err
	}
	if levels == 0 {
		return fmt.Errorf("submodules are nested more than %d deep", maxSubmoduleDepth)
	}
	settings, err := repository.Config()
	if err != nil {
		return err
	}
	var failures []error
	for _, name := range slices.Sorted(maps.Keys(modules)) {
		module := modules[name]
		// Only a path that the commit has as a submodule is written to.
		entry, err := tree.FindEntry(module.Path)
		if err != nil || entry.Mode != filemode.Submodule {
			continue
		}
		address, place := submoduleURL(remote, module.URL), filepath.Join(dir, module.Path)
		if err = Into(ctx, place, launch.Repo{URL: address, Ref: entry.Hash.String()}, trustBundle); err != nil {
			err = errors.Join(err, os.RemoveAll(place), os.Mkdir(place, 0o755))
		} else {
			settings.Submodules[name] = &config.Submodule{Name: name, URL: address}
			err = submodules(ctx, place, address, trustBundle, levels-1)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", module.Path, err))
		}
	}
	return errors.Join(append(failures, repository.SetConfig(settings))...)
}

func listSubmodules(repository *git.Repository) (*object.Tree, map[string]*config.Submodule, error) {
	head, err := repository.Head()
	if errors.Is(err, plumbing.ErrReferenceNotFound) {
		return nil, nil, nil // the repository is empty
	}
	if err != nil {
		return nil, nil, err
	}
	commit, err := repository.CommitObject(head.Hash())
	if err != nil {
		return nil, nil, err
	}
	tree, err := commit.Tree()
	if err != nil {
		return nil, nil, err
	}
	file, err := tree.File(".gitmodules")
	if errors.Is(err, object.ErrFileNotFound) {
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, err
	}
	text, err := file.Contents()
	modules := config.NewModules()
	if err == nil {
		err = modules.Unmarshal([]byte(text))
	}
	return tree, modules.Submodules, err
}

var sshAddress = regexp.MustCompile(`^(?:ssh://(?:[^@/]+@)?([^:/]+)(?::\d+)?/|[^@/]+@([^:/]+):/?)(.+)$`)

// submoduleURL resolves a relative address. It turns one for SSH, which cannot leave a task, into https.
func submoduleURL(remote, address string) string {
	if parts := sshAddress.FindStringSubmatch(address); parts != nil {
		return "https://" + parts[1] + parts[2] + "/" + parts[3]
	}
	parent, err := url.Parse(remote)
	if err != nil || !strings.HasPrefix(address, "./") && !strings.HasPrefix(address, "../") {
		return address
	}
	parent.Path, parent.RawPath = path.Join("/", parent.Path, address), ""
	return parent.String()
}
