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
	isExpired := func(tag substrate.Tag, hasActors bool) bool {
		isFleetGone := fleet.Tasks.Len() == 0 && !hasActors
		return isFleetGone || time.Since(tag.Created) > max(fleet.Settings.PruneKeep, minTagAge) && !isNamed(fleet, tag)
	}
	return errors.Join(a.write(ctx, state.Batch{Delete: unused.Policies}), a.collect(ctx, owner, unused.Templates, isExpired))
}

// CollectTemplates deletes those of the candidates that are the owner's and that nothing uses.
func (a *Applier) CollectTemplates(ctx context.Context, owner state.Owner, candidates []substrate.TemplateRef) error {
	return a.collect(ctx, owner, candidates, func(substrate.Tag, bool) bool { return false })
}

// collect looks at the actors first. Substrate would delete a template in use and strand its actor, and anyone may make an
// actor from ours. A tag keeps its template, so expired tags that nothing uses go here too.
func (a *Applier) collect(ctx context.Context, owner state.Owner, candidates []substrate.TemplateRef, isExpired func(tag substrate.Tag, hasActors bool) bool) error {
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
		if tag.IsOwnedBy(ours) && isExpired(tag, false) {
			tags[tagRef{tag.Atespace, tag.Name}] = true
		} else {
			delete(templates, tag.Template)
		}
	}
	if len(templates)+len(tags) == 0 {
		return nil
	}

	actors, err := a.allActors(ctx, atespaces)
	if err != nil {
		return fmt.Errorf("looking for unused templates: %w", err)
	}
	hasActors := false
	for _, actor := range actors {
		mark, _ := actor.Template.Parts()
		hasActors = hasActors || mark == ours
		delete(templates, actor.Template)
		delete(tags, tagRef{actor.Atespace, actor.SourceTag})
	}
	if err := a.keepForCopies(ctx, actors, inAtespace, templates); err != nil {
		return err
	}
	for _, tag := range allTags {
		if !tags[tagRef{tag.Atespace, tag.Name}] || !isExpired(tag, hasActors) {
			delete(templates, tag.Template)
		} else if err := a.substrate.DeleteTag(ctx, tag.Atespace, tag.Name); err != nil {
			return err
		}
	}
	unused := slices.Collect(maps.Keys(templates))
	return parallel.Each(ctx, len(unused), substrate.Concurrency, func(i int) error { return a.substrate.DeleteTemplate(ctx, unused[i]) })
}

// allActors falls back on some atespaces. An actor may use a template of another atespace, but
// seeing those takes a global role.
func (a *Applier) allActors(ctx context.Context, atespaces []string) ([]*substrate.Actor, error) {
	actors, err := a.substrate.Actors(ctx, "")
	if substrate.HasCode(err, codes.PermissionDenied) {
		return substrate.ListEach(ctx, atespaces, a.substrate.Actors)
	}
	return actors, err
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
