package sync

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

const sweepConcurrency = 16

// sweeper looks for drift. It compares Substrate with the records, needs no manifests and
// changes nothing, so every replica takes part: each round, an atespace goes to whichever
// claims it first.
type sweeper struct {
	loop    *Loop
	limiter *rate.Limiter
	found   *queue[findings]
}

// findings are hints. What they name is read again under the lease before anything is done.
type findings struct {
	Suspects []manifest.Key `json:"suspects,omitempty"`
	Active   []plan.Active  `json:"running,omitempty"`
	// Draining are on workers that are about to go, where they would crash and lose work.
	// Our runner says that itself, and sooner; an image's own does not.
	Draining Events `json:"-"`
	plan.Unused
}

func (f *findings) add(more findings) {
	f.Suspects, f.Active = append(f.Suspects, more.Suspects...), append(f.Active, more.Active...)
	if more.Draining != nil {
		f.Draining = more.Draining
	}
	f.Templates, f.Policies = append(f.Templates, more.Templates...), append(f.Policies, more.Policies...)
}

func newSweeper(loop *Loop, found *queue[findings]) *sweeper {
	s := &sweeper{loop: loop, found: found, limiter: rate.NewLimiter(rate.Inf, 1)}
	if loop.DriftRate > 0 {
		s.limiter = rate.NewLimiter(rate.Limit(loop.DriftRate), sweepConcurrency)
	}
	return s
}

// collectNotes takes in what the other replicas have found.
func (s *sweeper) collectNotes(ctx context.Context, owner state.Owner) {
	// Notes that are lost or unreadable are made again in the next round.
	notes, _ := s.loop.Target.State.TakeNotes(ctx, owner)
	for _, note := range notes {
		var found findings
		if json.Unmarshal([]byte(note), &found) == nil {
			s.found.add(found)
		}
	}
}

// run begins each round on the clock, so that replicas work on the same one.
func (s *sweeper) run(ctx context.Context) {
	for interval := s.loop.DriftInterval; ; {
		start := time.Now().Truncate(interval).Add(interval)
		if parallel.Pause(ctx, time.Until(start)) != nil {
			return
		}
		current := s.loop.follower.latest.Load()
		if current.Fleet == "" {
			continue
		}
		round := round{sweeper: s, Target: s.loop.Target, owner: current.Owner(), start: start, keep: never}
		if current.Good != nil {
			round.keep = current.Good.Fleet.Settings.PruneKeep
		}
		sweeping, span := tracer.Start(ctx, "sweep")
		err := round.run(sweeping)
		endSpan(span, err)
		s.loop.outages.note(ctx, Sweep, start, err)
	}
}

// never is a prune.keep for when none is known.
const never = 100 * 365 * 24 * time.Hour

// round is one sweep of the fleet.
type round struct {
	*sweeper
	Target
	owner   state.Owner
	start   time.Time
	keep    time.Duration
	records map[manifest.Key]*state.Record
}

func (r *round) run(ctx context.Context) (err error) {
	if r.records, err = r.State.Records(ctx, r.owner); err != nil {
		return err
	}
	var last findings
	byAtespace := map[string][]*state.Record{}
	for key, record := range r.records {
		if record.Task != nil {
			byAtespace[key.Atespace] = append(byAtespace[key.Atespace], record)
		} else if key.Kind == state.KindPolicy {
			last.Policies = append(last.Policies, key)
		}
	}
	uses := usesOf(r.records)
	var failures []error
	for _, atespace := range slices.Sorted(maps.Keys(byAtespace)) {
		isOurs, err := r.State.Claim(ctx, r.owner, atespace, r.start, r.loop.DriftInterval)
		if err != nil {
			return err
		}
		if isOurs {
			err = r.sweepAtespace(ctx, atespace, byAtespace[atespace], uses)
		}
		if errors.Is(err, substrate.ErrUnreachable) || ctx.Err() != nil {
			return err
		}
		failures = append(failures, err)
	}
	if r.loop.lead.check() == nil {
		last.Unused = uses.Leave(last.Unused)
		last.Draining, err = r.findDraining(ctx)
		r.collectNotes(ctx, r.owner)
		r.found.add(last)
	}
	return errors.Join(append(failures, err)...)
}

func (r *round) sweepAtespace(ctx context.Context, atespace string, records []*state.Record, uses plan.Uses) error {
	mark := substrate.OwnerMark(string(r.owner))
	actors, err := r.listActors(ctx, []string{atespace})
	if err != nil {
		return err
	}
	listed, err := r.Substrate.Templates(ctx, atespace)
	if err != nil {
		return err
	}
	var found findings
	exists := make(map[substrate.TemplateRef]bool, len(listed))
	for _, template := range listed {
		exists[template] = true
		if owner, _ := template.Parts(); owner == mark {
			found.Templates = append(found.Templates, template)
		}
	}
	isSuspect := make([]bool, len(records))
	if err := parallel.Each(ctx, len(records), sweepConcurrency, func(i int) (err error) {
		sides := diff.Sides{Key: records[i].Key, Record: records[i], Actor: actors[records[i].Key]}
		sides.TemplateGone = sides.Actor != nil && !exists[sides.Actor.Template]
		isSuspect[i], err = r.needsWork(ctx, mark, sides)
		return err
	}); err != nil {
		return err
	}

	for i, record := range records {
		if actor := actors[record.Key]; isSuspect[i] {
			found.Suspects = append(found.Suspects, record.Key)
		} else if actor != nil && actor.IsUp() {
			found.Active = append(found.Active, plan.Active{Key: record.Key, Saved: lifecycle.SavedUntil(*record.Task, actor)})
		}
	}
	for key, actor := range actors {
		uses.AddActor(actor)
		if r.records[key] == nil && actor.Template.IsFor(key, mark) {
			found.Suspects = append(found.Suspects, key)
		}
	}
	found.Unused = uses.Leave(found.Unused)
	return r.deliver(ctx, found)
}

// needsWork asks the lifecycle table whether anything would bring a task back to its record.
func (r *round) needsWork(ctx context.Context, mark string, sides diff.Sides) (_ bool, err error) {
	if sides.Owned(mark) {
		if err := r.limiter.Wait(ctx); err != nil {
			return false, err
		}
		if sides.Policy, err = r.Substrate.Policy(ctx, sides.Key); err != nil {
			return false, err
		}
	}
	// Where the recorded rules are not known, the digest still shows an edit.
	var isKnown bool
	if sides.Allowed, isKnown = state.PolicyOf(sides.Record.Task, r.records); !isKnown {
		sides.Allowed = sides.Policy.Rules
	}
	move, err := lifecycle.Next(diff.Compare(mark, sides), lifecycle.Swept{Keep: r.keep}, time.Now())
	return move != nil && len(move.Ops) > 0, err
}

func (r *round) deliver(ctx context.Context, found findings) error {
	if r.loop.lead.check() == nil {
		r.found.add(found)
		return nil
	}
	note, err := json.Marshal(found)
	if err != nil {
		return err
	}
	return r.State.Post(ctx, r.owner, string(note))
}

// findDraining finds nothing without the global viewer role.
func (r *round) findDraining(ctx context.Context) (Events, error) {
	draining, err := r.Substrate.DrainingWorkers(ctx)
	if len(draining) == 0 {
		if substrate.HasCode(err, codes.PermissionDenied) {
			return nil, nil
		}
		return nil, err
	}
	actors, err := r.Substrate.Actors(ctx, "")
	mark := substrate.OwnerMark(string(r.owner))
	events := Events{}
	for _, actor := range actors {
		if draining[actor.Worker] && actor.Template.IsFor(actor.Key, mark) {
			events[actor.Key] = lifecycle.Evicted{Worker: actor.Worker}
		}
	}
	return events, err
}
