package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/axsync/axsync/manifest"
)

// pipedPath stands for the manifests on standard input.
const pipedPath = "-"

var (
	errNothingPiped = errors.New("standard input holds no manifests; check that the command before the pipe succeeded")
	errPipedAnswer  = errors.New("nothing was applied: standard input held the manifests, so it cannot answer; give --yes")
	errPipedBase    = errors.New("--base compares the files of two commits, and standard input is in neither; plan against a target")
	errPipedOut     = errors.New("a saved plan is made again from its files, and standard input is gone by then; pipe the manifests to `apply - --yes`")
	errPipedRun     = errors.New("the loop reads its manifests again and again, so it takes no standard input; pipe them to `apply - --yes`")
)

// pathOnDisk is where the search for axsync.yaml starts.
func pathOnDisk(path string) string {
	if path == pipedPath {
		return "."
	}
	return path
}

// readPiped stops past the limit of a file, which the loader then reports.
func (a *app) readPiped() ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(a.stdin, manifest.MaxPipedBytes+1))
	if err != nil {
		return nil, fmt.Errorf("reading standard input: %w", err)
	}
	return content, nil
}

// narrowToPiped makes what was piped a part of the fleet, whose plan removes nothing.
func (f *localFleet) narrowToPiped() error {
	// A commit that is read for comparison has its own manifests.
	f.Below, f.desired.Options.Piped = manifest.PipedFile, nil
	if len(f.Errors) == 0 && len(f.desired.Loader().Objects()) == 0 {
		return errNothingPiped
	}
	return nil
}

func (f *localFleet) isPiped() bool { return f.Below == manifest.PipedFile }
