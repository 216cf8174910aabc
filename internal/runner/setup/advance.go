package setup

import (
	"context"
	"errors"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/axsync/axsync/internal/runner/clone"
	"github.com/axsync/axsync/launch"
)

// advance moves clean checkouts to the tips of their branches, once before each scheduled run.
func (j *Job) advance(ctx context.Context, steps stepList) error {
	if !j.Occasion.IsScheduled() || j.progress.Advanced == j.Assignment.Run || len(steps.repos) == 0 {
		return nil
	}
	// What set-up has put into a checkout is not the agent's work.
	own := []string{path.Join(launch.DurableDir, launch.StoreName)}
	for _, file := range steps.files {
		own = append(own, file.path)
	}
	for _, skill := range steps.skills {
		own = append(own, skill.path)
	}
	for _, r := range steps.repos {
		if j.progress.Checkouts[r.path] != r.digest() || !exists(filepath.Join(j.stored(r.path), ".git")) {
			continue
		}
		isOwn := func(name string) bool {
			name = path.Join(r.path, name) + "/"
			isAbove := func(place string) bool { return strings.HasPrefix(name, place+"/") }
			isInner := func(other repoStep) bool { return len(other.path) > len(r.path) && isAbove(other.path) }
			return slices.ContainsFunc(own, isAbove) || slices.ContainsFunc(steps.repos, isInner)
		}
		j.OnStep(r.name)
		err := clone.Advance(ctx, j.stored(r.path), r.repo, j.TrustBundle(), isOwn)
		if why, stays := errors.AsType[clone.Stays](err); stays {
			j.OnKept(r.name+" was not moved to its branch's tip, since "+string(why), r.path)
		} else if err != nil {
			return r.failed(err)
		}
	}
	j.progress.Advanced = j.Assignment.Run
	return j.mark()
}
