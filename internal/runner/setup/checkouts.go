package setup

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/axsync/axsync/internal/filetree"
	"github.com/axsync/axsync/internal/runner/clone"
	"github.com/axsync/axsync/internal/runner/durable"
	"github.com/axsync/axsync/launch"
)

const (
	// stagingDir, in the store, holds clones until they are whole.
	stagingDir     = "clones"
	parallelClones = 4
)

func (r repoStep) digest() string {
	return digest(r.path, r.repo.URL, r.repo.Ref, strconv.Itoa(r.repo.Depth))
}

// staged is where a whole clone waits to be moved into place.
func (j *Job) staged(r repoStep) string { return filepath.Join(j.Store.Path(stagingDir), r.digest()) }

func (j *Job) checkOut(ctx context.Context, repos []repoStep) error {
	missing, err := j.missingCheckouts(repos)
	if err != nil {
		return err
	}
	if len(missing) > 0 {
		if err := durable.MakeOwnDir(j.Store.Path(stagingDir)); err != nil {
			return err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelClones)
	for _, r := range missing {
		group.Go(func() error {
			if err := j.stage(ctx, r); err != nil {
				return r.failed(err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, r := range byPath(missing) {
		if err := j.install(r); err != nil {
			return r.failed(err)
		}
	}
	return filetree.Remove(j.Store.Path(stagingDir))
}

func (j *Job) missingCheckouts(repos []repoStep) ([]repoStep, error) {
	var missing []repoStep
	taken := map[string]string{}
	for _, r := range repos {
		switch earlier := taken[r.path]; {
		case earlier != "" && earlier != r.digest():
			return nil, r.failed(errors.New("another repository has the same directory"))
		case earlier != "", j.progress.Checkouts[r.path] == r.digest():
		case exists(filepath.Join(j.stored(r.path), ".git")) && !isDir(j.staged(r)):
			j.OnKept(r.name, r.path)
		default:
			missing = append(missing, r)
		}
		taken[r.path] = r.digest()
	}
	return missing, nil
}

func (j *Job) stage(ctx context.Context, r repoStep) error {
	whole := j.staged(r)
	if isDir(whole) {
		return nil
	}
	j.OnStep(r.name)
	partial := whole + ".partial"
	if err := clone.Into(ctx, partial, r.repo, j.TrustBundle()); err != nil {
		_ = filetree.Remove(partial) // only frees space: the next try starts by removing it
		return err
	}
	switch err := clone.Submodules(ctx, partial, r.repo, j.TrustBundle()); {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		j.OnSubmoduleLeft(r.failed(err))
	}
	if r.path == launch.DurableDir {
		// A repository must not supply the runner's records.
		if err := filetree.Remove(filepath.Join(partial, launch.StoreName)); err != nil {
			return err
		}
	}
	if err := j.Store.Flush(); err != nil {
		return err
	}
	return os.Rename(partial, whole)
}

func (j *Job) install(r repoStep) error {
	target := j.stored(r.path)
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	if err := moveMissing(j.staged(r), target); err != nil {
		return err
	}
	j.progress.Checkouts[r.path] = r.digest()
	return j.mark()
}
