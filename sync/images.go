package sync

import (
	"context"
	"errors"
	"fmt"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/substrate"
)

const registryConcurrency = 8

var errNoImage = errors.New("a task on a cluster needs an image: set spec.image, or defaults.image in axsync.yaml")

// pinImages finds a digest for each image that needs one. A tag that the fleet already
// runs keeps its digest, so a registry is asked only about new text.
func (r *Reconciler) pinImages(ctx context.Context, request Request, input *plan.Input) error {
	if !request.Partial || r.pins == nil {
		r.pins = map[string]string{}
	}
	for _, task := range input.Tasks {
		if known := task.Baseline; known.Image != "" && !known.Holds.Has(hold.Retired) && known.Pinned > r.pins[known.Image] {
			r.pins[known.Image] = known.Pinned
		}
	}
	input.Pins = map[string]plan.Pin{"": {Image: r.DefaultImage}}
	if r.DefaultImage == "" {
		input.Pins[""] = plan.Pin{Err: errNoImage}
	}
	var unknown []string
	for _, task := range input.Tasks {
		if !plan.NeedsPin(task, request.RefreshImages) {
			continue
		}
		image := task.Desired.Launch.Image
		if _, seen := input.Pins[image]; seen {
			continue
		}
		input.Pins[image] = plan.Pin{Image: r.pins[image]}
		if r.pins[image] == "" || request.RefreshImages {
			unknown = append(unknown, image)
		}
	}
	resolved := make([]plan.Pin, len(unknown))
	if err := parallel.Each(ctx, len(unknown), registryConcurrency, func(i int) error {
		resolved[i].Image, resolved[i].Err = substrate.Pin(ctx, unknown[i])
		return nil
	}); err != nil {
		return err
	}
	for i, image := range unknown {
		input.Pins[image], r.pins[image] = resolved[i], resolved[i].Image
	}

	if r.RunnerImage != "" {
		if image, err := substrate.Pin(ctx, r.RunnerImage); err != nil {
			input.Runner.Err = fmt.Errorf("the runner's %w", err)
		} else {
			input.Runner.Image, r.RunnerImage = image, image
		}
	}
	return nil
}
