package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/sync"
)

// planAgainstBase compares the files on disk with an earlier commit of the same fleet.
func (a *app) planAgainstBase(_ context.Context, name string, options planOptions) (*plan.Plan, error) {
	if name == pipedPath {
		return nil, errPipedBase
	}
	fleet, err := a.loadFleet(name)
	if err != nil {
		return nil, err
	}
	identity, err := a.fleet.identify(fleet.Fleet.Settings, fleet.directory)
	if err != nil {
		return nil, err
	}
	repository, prefix, err := source.OpenWorkTree(fleet.directory)
	if err != nil {
		return nil, fmt.Errorf("--base: %w", err)
	}
	defer repository.Close()
	revision, err := repository.At(options.base)
	if err != nil {
		return nil, fmt.Errorf("--base: %w", err)
	}

	desired := sync.Desired{Path: prefix, Options: fleet.desired.Options}
	if fleet.LoneFile {
		desired.Path = path.Join(prefix, fleet.Below)
	}
	base := &manifest.Fleet{}
	if loaded, err := desired.Load(revision); err == nil && len(loaded.Errors) == 0 {
		base = loaded.Fleet
	} else if err == nil && !loaded.Errors[0].HoldsNoFleet() {
		return nil, fmt.Errorf("the fleet is not valid at %s, so there is nothing to compare with: %s", options.base, loaded.Errors[0])
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}

	if err := fleet.CheckFound(); err != nil && len(base.Keys()) == 0 {
		return nil, err
	}
	request := fleet.Request()
	byTrailer, err := sync.TrailerAllowsPrune(repository, revision.Commit, fleet.Commit)
	request.AllowPrune, request.Authors = options.allowPrune || byTrailer, sync.AuthorsOf(repository, revision.Commit, fleet.Commit)
	return sync.PlanOffline(identity, base, request), err
}

// settingsAt reads the settings that govern a directory in a revision, or nil if none do.
func settingsAt(revision source.Revision, directory, environment string) *manifest.Settings {
	// The directory may be new, or have an axsync.yaml that is.
	for ; ; directory = path.Dir(directory) {
		if _, err := fs.Lstat(revision.FS, path.Join(directory, manifest.ConfigFile)); err == nil {
			fsys, err := fs.Sub(revision.FS, directory)
			if err != nil {
				return nil
			}
			settings, _ := manifest.ReadSettingsIn(fsys, environment)
			return &settings
		}
		if directory == "." {
			return nil
		}
	}
}
