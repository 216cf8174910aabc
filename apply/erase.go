package apply

import (
	"context"
	"fmt"
	"slices"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// Erase deletes what is left of an owner that has no tasks: its tags, templates and standing
// orders in those atespaces, and last its state. What another's actor still needs stays.
func (a *Applier) Erase(ctx context.Context, owner state.Owner, atespaces []string) error {
	mark := substrate.OwnerMark(string(owner))
	actors, err := a.allActors(ctx, atespaces)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(actors, func(actor *substrate.Actor) bool { return actor.Template.IsFor(actor.Key, mark) }); i >= 0 {
		return fmt.Errorf("%s still exists on one of the fleet's templates; run this again", actors[i].Key)
	}
	tags, err := substrate.ListEach(ctx, atespaces, a.substrate.Tags)
	if err != nil {
		return err
	}
	borrowed := map[[2]string]bool{}
	for _, actor := range actors {
		borrowed[[2]string{actor.Atespace, actor.SourceTag}] = true
	}
	for _, tag := range tags {
		if tag.IsOwnedBy(mark) && !borrowed[[2]string{tag.Atespace, tag.Name}] {
			if err := a.substrate.DeleteTag(ctx, tag.Atespace, tag.Name); err != nil {
				return err
			}
		}
	}
	templates, err := substrate.ListEach(ctx, atespaces, a.substrate.Templates)
	if err != nil {
		return err
	}
	if err := a.CollectTemplates(ctx, owner, templates); err != nil {
		return err
	}
	err = parallel.Each(ctx, len(atespaces), substrate.Concurrency, func(i int) error {
		return a.substrate.DeleteOrders(ctx, substrate.Journal{Atespace: atespaces[i], OwnerMark: mark})
	})
	if err != nil {
		return err
	}
	if err := a.lease.Erase(ctx); err != nil {
		return fmt.Errorf("deleting the fleet's state: %w", err)
	}
	a.head = state.Head{}
	return nil
}
