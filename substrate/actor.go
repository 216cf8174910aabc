package substrate

import (
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate/ateapi"
)

// State is where an actor is in its life.
type State = ateapi.ActorState

// The states of an actor.
const (
	Resuming   = ateapi.ActorState_ACTOR_STATE_RESUMING
	Running    = ateapi.ActorState_ACTOR_STATE_RUNNING
	Suspending = ateapi.ActorState_ACTOR_STATE_SUSPENDING
	Suspended  = ateapi.ActorState_ACTOR_STATE_SUSPENDED
	Crashed    = ateapi.ActorState_ACTOR_STATE_CRASHED
	Deleting   = ateapi.ActorState_ACTOR_STATE_DELETING
	Reverting  = ateapi.ActorState_ACTOR_STATE_REVERTING
)

// Actor is a task as Substrate holds it.
type Actor struct {
	manifest.Key
	UID              string
	Created, Updated time.Time
	State            State
	Template         TemplateRef
	Holds            hold.Set
	// HasSnapshot is false until the first suspend.
	HasSnapshot bool
	// LosesMemory says that its snapshots have only files, so that each resume starts the command again.
	LosesMemory bool
	// SnapshotOf is the UID of the template under which the newest snapshot was taken.
	SnapshotOf string
	Worker     string
	// SourceTag is set for a fork.
	SourceTag string
	// CrashMessage is set while State is Crashed.
	CrashMessage string
}

// IsUp reports whether the actor has a worker and is not giving it back.
func (a *Actor) IsUp() bool { return a.State == Running || a.State == Resuming }

// HasWorker is also true during a suspend, which may have been cut short.
func (a *Actor) HasWorker() bool { return a.IsUp() || a.State == Suspending }

// IsBroken reports whether the actor needs a revert before it can run.
func (a *Actor) IsBroken() bool { return a.State == Crashed || a.State == Reverting }

func actorOf(actor *ateapi.Actor) *Actor {
	metadata, status := actor.GetMetadata(), actor.GetStatus()
	var newest *ateapi.Snapshot
	for _, snapshot := range status.GetSnapshots() {
		if snapshot.GetGeneration() >= newest.GetGeneration() {
			newest = snapshot
		}
	}
	return &Actor{
		Key:          manifest.Key{Kind: manifest.KindTask, Atespace: metadata.GetAtespace(), Name: metadata.GetName()},
		UID:          metadata.GetUid(),
		Created:      metadata.GetCreateTime().AsTime(),
		Updated:      metadata.GetUpdateTime().AsTime(),
		LosesMemory:  len(status.GetSnapshots()) > 0 && !slices.ContainsFunc(status.GetSnapshots(), keepsMemory),
		State:        status.GetState(),
		Template:     TemplateRef{actor.GetActorTemplate().GetAtespace(), actor.GetActorTemplate().GetName()},
		Holds:        hold.FromLabels(actor.GetWorkerSelector().GetMatchLabels()),
		HasSnapshot:  len(status.GetSnapshots()) > 0,
		SnapshotOf:   newest.GetActorTemplateUid(),
		Worker:       status.GetWorkerAssignment().GetWorkerPod(),
		SourceTag:    actor.GetSourceTag().GetName(),
		CrashMessage: explainCrash(display.Mask(status.GetCrash().GetMessage())),
	}
}

func keepsMemory(snapshot *ateapi.Snapshot) bool {
	return snapshot.GetFidelity() == ateapi.SnapshotFidelity_SNAPSHOT_FIDELITY_MEMORY
}

// selectorWith gives a selector with the holds, and with the labels of current that are not axsync's.
func selectorWith(holds hold.Set, current *ateapi.Selector) *ateapi.Selector {
	if !holds.Any() && current == nil {
		return nil
	}
	labels := holds.Labels()
	for label, value := range current.GetMatchLabels() {
		if !strings.HasPrefix(label, hold.LabelPrefix) {
			labels[label] = value
		}
	}
	if len(labels) == 0 {
		return nil
	}
	return &ateapi.Selector{MatchLabels: labels}
}

func refOf(key manifest.Key) *ateapi.ObjectRef {
	return &ateapi.ObjectRef{Atespace: key.Atespace, Name: key.Name}
}

// Actor reads one task's actor.
func (c *Client) Actor(ctx context.Context, key manifest.Key) (*Actor, error) {
	actor, err := c.api.GetActor(ctx, &ateapi.GetActorRequest{Actor: refOf(key)})
	if err != nil {
		return nil, ignore(err, codes.NotFound)
	}
	return actorOf(actor), nil
}

// Actors lists an atespace, or all of them for "". A list can repeat or skip an actor
// while others are written, so confirm an absence with Actor.
func (c *Client) Actors(ctx context.Context, atespace string) ([]*Actor, error) {
	var actors []*Actor
	err := readPages(1000, func(options *ateapi.ListOptions) (string, error) {
		page, err := c.api.ListActors(ctx, &ateapi.ListActorsRequest{Atespace: atespace, Options: options})
		for _, actor := range page.GetActors() {
			actors = append(actors, actorOf(actor))
		}
		return page.GetNextPageToken(), err
	})
	return actors, err
}

// Atespaces lists every atespace, which takes the global viewer role.
func (c *Client) Atespaces(ctx context.Context) ([]string, error) {
	var names []string
	err := readPages(1000, func(options *ateapi.ListOptions) (string, error) {
		page, err := c.api.ListAtespaces(ctx, &ateapi.ListAtespacesRequest{Options: options})
		for _, atespace := range page.GetAtespaces() {
			names = append(names, atespace.GetMetadata().GetName())
		}
		return page.GetNextPageToken(), err
	})
	return names, err
}
