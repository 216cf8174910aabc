package sync

import (
	"cmp"
	"context"
	"maps"
	"slices"
	stdsync "sync"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// observe reads the recorded and the live side of a request, and compares.
func (r *Reconciler) observe(ctx context.Context, request Request, input *plan.Input) (err error) {
	fleet, mark := request.Fleet, r.mark()
	var found listing
	if request.Partial {
		found, err = r.readPart(ctx, request)
	} else {
		found, err = r.readWhole(ctx, request)
	}
	if err != nil {
		return err
	}

	if input.Orders, err = r.Orders(ctx, atespacesOf(found.keys)); err != nil {
		return err
	}
	input.Policies = map[string]bool{}
	for key := range found.records {
		if key.Kind == state.KindPolicy {
			input.Policies[key.Name] = true
		}
	}

	var tasks []manifest.Key
	input.Elsewhere = fleet.Tasks.Len()
	for _, key := range found.keys {
		if key.Kind != manifest.KindTask {
			input.Shared = append(input.Shared, compareShared(fleet, key, found.records[key]))
			continue
		}
		tasks = append(tasks, key)
		if fleet.Tasks.Get(key) != nil {
			input.Elsewhere--
		}
	}
	if err := r.addUnseen(ctx, request, input); err != nil {
		return err
	}
	for template := range found.templates {
		if owner, _ := template.Parts(); owner == mark {
			input.Templates = append(input.Templates, template)
		}
	}
	limits := limits{r.orders(), request}
	input.Tasks = make([]*diff.Task, len(tasks))
	var others otherOwners
	return parallel.Each(ctx, len(tasks), substrate.Concurrency, func(i int) error {
		key := tasks[i]
		sides := diff.Sides{Key: key, Desired: fleet.Tasks.Get(key), Record: found.records[key], Actor: found.actors[key]}
		// Without a list of templates, each one is read, which also shows that it exists.
		needsTemplate := func() bool { return request.RefreshImages || !found.templates[sides.Actor.Template] && !found.isLarge }
		if err := r.readLive(ctx, &sides, mark, needsTemplate); err != nil {
			return err
		}
		sides.Recorded, sides.Narrowed = recordedPolicy(sides.Record, found.records), r.narrowedFrom(sides)
		if sides.Desired != nil {
			sides.Allowed = limits.of(sides.Desired, sides.Desired.Egress)
		}
		if request.GrantNothing && sides.Recorded != nil && sides.Record.Task.Quarantine == nil && sides.Record.Task.Intent.Kind != state.Change {
			sides.Allowed = egress.Within(sides.Allowed, *sides.Recorded)
		}
		proveAbsent(fleet, input.Orders, mark, &sides)
		if sides.Desired != nil && sides.Actor != nil && !sides.Owned(mark) {
			sides.OtherOwner = others.of(ctx, r.Substrate, sides.Actor)
		}
		input.Tasks[i] = diff.Compare(mark, sides)
		return nil
	})
}

// otherOwners finds the fleets that have other actors, with one read for each.
type otherOwners struct{ byMark stdsync.Map }

// of is empty for an actor that no fleet has, or whose template cannot be read.
func (o *otherOwners) of(ctx context.Context, client *substrate.Client, actor *substrate.Actor) string {
	mark, _ := actor.Template.Parts()
	if mark == "" || !actor.Template.IsFor(actor.Key, mark) {
		return ""
	}
	read, _ := o.byMark.LoadOrStore(mark, stdsync.OnceValue(func() string {
		template, _ := client.Template(ctx, actor.Template)
		return cmp.Or(template, &substrate.Template{}).Owner
	}))
	return read.(func() string)()
}

// recordedPolicy is for diff.Sides. Record may be nil.
func recordedPolicy(record *state.Record, records map[manifest.Key]*state.Record) *egress.Policy {
	if record == nil {
		return nil
	}
	if rules, isKnown := state.PolicyOf(record.Task, records); isKnown {
		return &rules
	}
	return nil
}

// lookUp reads records, and those of the policies that they name.
func (r *Reconciler) lookUp(ctx context.Context, keys []manifest.Key) (map[manifest.Key]*state.Record, error) {
	records, err := r.State.Lookup(ctx, r.Owner(), keys)
	named := map[manifest.Key]bool{}
	for _, record := range records {
		if record.Task != nil && record.Task.EgressDigest != state.NoEgress {
			named[state.PolicyKey(record.Task.EgressDigest)] = true
		}
	}
	if err != nil || len(named) == 0 {
		return records, err
	}
	policies, err := r.State.Lookup(ctx, r.Owner(), slices.Collect(maps.Keys(named)))
	maps.Copy(records, policies)
	return records, err
}

// readLive completes sides. Lists can skip items, so each absence is confirmed.
func (r *Reconciler) readLive(ctx context.Context, sides *diff.Sides, mark string, needsTemplate func() bool) (err error) {
	if sides.Actor == nil {
		if sides.Actor, err = r.Substrate.Actor(ctx, sides.Key); err != nil {
			return err
		}
	}
	if !sides.Owned(mark) {
		return nil
	}
	if sides.Policy, err = r.Substrate.Policy(ctx, sides.Key); err != nil {
		return err
	}
	if sides.NeedsTemplate() || needsTemplate() {
		sides.Template, err = r.Substrate.Template(ctx, sides.Actor.Template)
		sides.TemplateGone = sides.Template == nil
	}
	return err
}

// listing is what bulk reads found.
type listing struct {
	keys      []manifest.Key
	records   map[manifest.Key]*state.Record
	actors    map[manifest.Key]*substrate.Actor
	templates map[substrate.TemplateRef]bool
	// isLarge marks a partial listing that is too large to read every template of.
	isLarge bool
}

// listFrom is the number of tasks from which a list is cheaper than a Get for each.
const listFrom = 500

func (r *Reconciler) readPart(ctx context.Context, request Request) (found listing, err error) {
	found.keys, found.isLarge = request.Keys, len(request.Keys) >= listFrom
	var group errgroup.Group
	if found.isLarge && len(request.Keys) >= request.Fleet.Tasks.Len()/8 {
		group.Go(func() (err error) {
			found.actors, err = r.listActors(ctx, atespacesOf(request.Keys))
			return err
		})
	}
	found.records, err = r.lookUp(ctx, request.Keys)
	err = cmp.Or(group.Wait(), err)
	return found, err
}

// readWhole reads its three lists side by side, since each is a chain of round trips.
func (r *Reconciler) readWhole(ctx context.Context, request Request) (found listing, err error) {
	found.keys = slices.Concat(request.Fleet.Keys(), request.Fleet.Layers.Keys())
	desired := atespacesOf(found.keys)
	var templates []substrate.TemplateRef
	var actorsErr error
	reads, reading := errgroup.WithContext(ctx)
	reads.Go(func() (err error) {
		found.records, err = r.State.Records(reading, r.Owner())
		return err
	})
	reads.Go(func() (err error) {
		templates, err = substrate.ListEach(reading, desired, r.Substrate.Templates)
		return err
	})
	// With records lost, our tasks may be in atespaces that nothing names any more.
	found.actors, actorsErr = r.listActors(reading, []string{""})
	if err := reads.Wait(); err != nil {
		return found, err
	}

	known := make(map[manifest.Key]bool, len(found.keys))
	for _, key := range found.keys {
		known[key] = true
	}
	include := func(key manifest.Key) {
		if !known[key] {
			known[key], found.keys = true, append(found.keys, key)
		}
	}
	for key := range found.records {
		if key.Kind != state.KindPolicy {
			include(key)
		}
	}
	if substrate.HasCode(actorsErr, codes.PermissionDenied) {
		found.actors, actorsErr = r.listActors(ctx, atespacesOf(found.keys))
	}
	mark := r.mark()
	for key, actor := range found.actors {
		if actor.Template.IsFor(key, mark) {
			include(key)
		}
	}
	others := slices.DeleteFunc(atespacesOf(found.keys), func(atespace string) bool {
		_, listed := slices.BinarySearch(desired, atespace)
		return listed
	})
	more, err := substrate.ListEach(ctx, others, r.Substrate.Templates)
	found.templates = make(map[substrate.TemplateRef]bool, len(templates))
	for _, template := range slices.Concat(templates, more) {
		found.templates[template] = true
	}
	return found, cmp.Or(actorsErr, err)
}

func (t Target) listActors(ctx context.Context, atespaces []string) (map[manifest.Key]*substrate.Actor, error) {
	listed, err := substrate.ListEach(ctx, atespaces, t.Substrate.Actors)
	actors := make(map[manifest.Key]*substrate.Actor, len(listed))
	for _, actor := range listed {
		actors[actor.Key] = actor
	}
	return actors, err
}

func atespacesOf(keys []manifest.Key) []string {
	atespaces := map[string]bool{}
	for _, key := range keys {
		if key.Kind == manifest.KindTask {
			atespaces[key.Atespace] = true
		}
	}
	return slices.Sorted(maps.Keys(atespaces))
}
