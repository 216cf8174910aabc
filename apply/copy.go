package apply

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate"
)

// readCopy forks the task onto the move's Reader, reads, and deletes the fork. One that a kill
// leaves behind is a task that Git does not have, which the next apply retires.
func (t *task) readCopy(ctx context.Context) error {
	t.lateErr = t.dropCopy(ctx)
	if t.lateErr == nil {
		t.lateErr = errors.Join(t.readNewCopy(ctx), t.dropCopy(ctx))
	}
	return nil
}

func (t *task) copyNames() (key manifest.Key, tag string) {
	key = t.Key
	key.Name = t.Move.Reader.Spec.Name
	return key, key.Name + "-" + substrate.OwnerMark(t.Move.Reader.Owner) + "-files"
}

func (t *task) readNewCopy(ctx context.Context) error {
	key, tag := t.copyNames()
	reader := t.Move.Reader
	if err := t.substrate.CreateTag(ctx, t.actor, tag); err != nil {
		return err
	}
	source, err := t.substrate.TagTemplate(ctx, t.Atespace, tag)
	if err != nil {
		return err
	}
	if err := t.substrate.EnsureTemplate(ctx, reader.Ref(), reader); err != nil {
		return err
	}
	// The tag's template has the task's command, so the fork is held until it has moved.
	fork, err := t.substrate.Create(ctx, substrate.Actor{Key: key, Template: source, SourceTag: tag, Holds: hold.Set{}.With(hold.Changing, time.Now())})
	if err != nil {
		return err
	}
	fork, err = t.substrate.Update(ctx, fork, func(actor *substrate.Actor) error {
		actor.Template, actor.Holds = reader.Ref(), hold.Set{}
		return nil
	})
	if err != nil {
		return err
	}
	if _, err := t.substrate.Resume(ctx, fork); err != nil {
		return err
	}
	return t.Move.Read()
}

func (t *task) dropCopy(ctx context.Context) error {
	key, tag := t.copyNames()
	fork, err := t.substrate.Actor(ctx, key)
	if fork != nil && fork.SourceTag != tag {
		return fmt.Errorf("the actor %s is in the way of a copy of its files; delete that one", key.FullName())
	}
	if fork != nil {
		err = t.substrate.Delete(ctx, fork)
	}
	if err != nil {
		return err
	}
	return errors.Join(t.substrate.DeleteTag(ctx, t.Atespace, tag), t.substrate.DeleteTemplate(ctx, t.Move.Reader.Ref()))
}

// keepForCopies takes from unused the templates under which stopped tasks were last saved, since
// a copy can be made only on that one. A finished task is read without a copy.
func (a *Applier) keepForCopies(ctx context.Context, actors []*substrate.Actor, atespaces map[string]bool, unused map[substrate.TemplateRef]bool) (err error) {
	known := map[string]map[string]substrate.TemplateRef{}
	for _, actor := range actors {
		if !atespaces[actor.Atespace] || actor.State != substrate.Suspended || !actor.HasSnapshot || actor.Holds.Has(hold.Finished) {
			continue
		}
		if known[actor.Atespace] == nil {
			if known[actor.Atespace], err = a.substrate.TemplatesByUID(ctx, actor.Atespace); err != nil {
				return err
			}
		}
		delete(unused, known[actor.Atespace][actor.SnapshotOf])
	}
	return nil
}
