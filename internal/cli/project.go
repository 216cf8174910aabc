package cli

import (
	"path"
	"path/filepath"
	"slices"

	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/sync"
)

// projectAt tells a fleet's directory from others of the same name.
func (a *app) projectAt(directory string) sync.Project {
	repository, prefix, err := source.OpenWorkTree(directory)
	if err == nil {
		defer repository.Close()
		return a.projectIn(repository, prefix)
	}
	if physical, err := filepath.EvalSymlinks(directory); err == nil {
		directory = physical
	}
	return a.projectOf(directory)
}

// projectIn is projectAt for a path in a repository.
func (a *app) projectIn(repository *source.Repository, dir string) sync.Project {
	places := repository.Addresses()
	for i := range places {
		places[i] = path.Join(places[i], dir)
	}
	return a.projectOf(slices.Compact(places)...)
}

func (a *app) projectOf(places ...string) sync.Project {
	if !a.target.local {
		return sync.Project{}
	}
	return sync.Project{Places: places, IsNamed: a.fleet.name != ""}
}
