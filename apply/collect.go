package apply

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// Collect deletes what no record needs.
func (a *Applier) Collect(ctx context.Context, owner state.Owner, fleet *manifest.Fleet, unused plan.Unused) error {
	return errors.Join(a.write(ctx, state.Batch{Delete: unused.Policies}), a.collectTemplates(ctx, owner, fleet, unused.Templates))
}

// collectTemplates deletes those of the candidates that are the owner's and that nothing uses.
// Substrate would delete a template in use and strand its actor, and anyone may make an
// actor from ours. A tag keeps its template, so old tags that nothing uses go here too.
func (a *Applier) collectTemplates(ctx context.Context, owner state.Owner, fleet *manifest.Fleet, candidates []substrate.TemplateRef) error {
	ours := substrate.OwnerMark(string(owner))
	templates, inAtespace := map[substrate.TemplateRef]bool{}, map[string]bool{}
	for _, template := range candidates {
		if mark, _ := template.Parts(); mark == ours {
			templates[template], inAtespace[template.Atespace] = true, true
		}
	}
	atespaces := slices.Sorted(maps.Keys(inAtespace))
	allTags, err := substrate.ListEach(ctx, atespaces, a.substrate.Tags)
	if err != nil {
		return fmt.Errorf("looking for unused tags: %w", err)
	}
	type tagRef struct{ atespace, name string }
	tags := map[tagRef]bool{}
	for _, tag := range allTags {
		delete(templates, tag.Template)
		if tag.IsOwnedBy(ours) && time.Since(tag.Created) > max(fleet.Settings.PruneKeep, minTagAge) && !isNamed(fleet, tag) {
			tags[tagRef{tag.Atespace, tag.Name}] = true
		}
	}
	if len(templates)+len(tags) == 0 {
		return nil
	}

	// An actor may use a template of another atespace, but seeing those takes a global role.
	actors, err := a.substrate.Actors(ctx, "")
	if substrate.HasCode(err, codes.PermissionDenied) {
		actors, err = substrate.ListEach(ctx, atespaces, a.substrate.Actors)
	}
	if err != nil {
		return fmt.Errorf("looking for unused templates: %w", err)
	}
	for _, actor := range actors {
		delete(templates, actor.Template)
		delete(tags, tagRef{actor.Atespace, actor.SourceTag})
	}
	for tag := range tags {
		if err := a.substrate.DeleteTag(ctx, tag.atespace, tag.name); err != nil {
			return err
		}
	}
	unused := slices.Collect(maps.Keys(templates))
	return parallel.Each(ctx, len(unused), substrate.Concurrency, func(i int) error { return a.substrate.DeleteTemplate(ctx, unused[i]) })
}

func isNamed(fleet *manifest.Fleet, tag substrate.Tag) bool {
	for _, task := range fleet.Tasks.All() {
		if task.ForkOf == tag.Name {
			return true
		}
	}
	return false
}

// minTagAge leaves time to commit a fork, however short prune.keep is.
const minTagAge = 24 * time.Hour
