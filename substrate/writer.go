package substrate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/axsync/axsync/substrate/ateapi"
)

// ErrReplaced means that another actor has taken the name since it was read.
var ErrReplaced = errors.New("another actor took this name meanwhile, and was left alone")

// ErrQuarantined means that a quarantine came first, and outranks the change.
var ErrQuarantined = errors.New("the task was quarantined meanwhile")

// Writer changes Substrate while its check passes.
type Writer struct {
	*Client
	permit grpc.CallOption
}

// Writer returns a Writer that calls check, such as a lease's, before every write.
func (c *Client) Writer(check func() error) *Writer {
	return &Writer{Client: c, permit: permit{check: check}}
}

// EnsureAtespace looks before it creates, because only a global owner may create.
func (w *Writer) EnsureAtespace(ctx context.Context, name string) error {
	_, err := w.api.GetAtespace(ctx, &ateapi.GetAtespaceRequest{Atespace: &ateapi.ObjectRef{Name: name}})
	if !HasCode(err, codes.NotFound) {
		return err
	}
	atespace := &ateapi.Atespace{Metadata: &ateapi.ResourceMetadata{Name: name}}
	_, err = w.api.CreateAtespace(ctx, &ateapi.CreateAtespaceRequest{Atespace: atespace}, w.permit)
	if HasCode(err, codes.PermissionDenied) {
		return fmt.Errorf("atespace %s does not exist, and only a global owner of Substrate may create it: %w", name, err)
	}
	return ignore(err, codes.AlreadyExists)
}

// EnsureTemplate stores a template under ref. The name follows the content, so one that
// exists is the same.
func (w *Writer) EnsureTemplate(ctx context.Context, ref TemplateRef, template *Template) error {
	stored := template.proto(ref)
	if len(template.Spec.Pool) > 0 && !w.config.HasNoPools {
		stored.WorkerSelector = &ateapi.Selector{MatchLabels: template.Spec.Pool}
	}
	// The reply repeats the template, and is not decoded.
	request := &ateapi.CreateActorTemplateRequest{ActorTemplate: stored}
	err := w.connection.Invoke(ctx, ateapi.Control_CreateActorTemplate_FullMethodName, request, &emptypb.Empty{}, w.permit)
	return ignore(err, codes.AlreadyExists)
}

// DeleteTemplate does not check for actors that use the template, and neither does Substrate.
func (w *Writer) DeleteTemplate(ctx context.Context, ref TemplateRef) error {
	_, err := w.api.DeleteActorTemplate(ctx, &ateapi.DeleteActorTemplateRequest{ActorTemplate: ref.proto()}, w.permit)
	return ignore(err, codes.NotFound)
}

// Create makes a suspended actor from the key, template, holds and source tag of wanted.
func (w *Writer) Create(ctx context.Context, wanted Actor) (*Actor, error) {
	actor := &ateapi.Actor{
		Metadata:       &ateapi.ResourceMetadata{Atespace: wanted.Atespace, Name: wanted.Name},
		ActorTemplate:  wanted.Template.proto(),
		WorkerSelector: selectorWith(wanted.Holds, nil),
	}
	if wanted.SourceTag != "" {
		actor.SourceTag = &ateapi.ObjectRef{Atespace: wanted.Atespace, Name: wanted.SourceTag}
	}
	created, err := w.api.CreateActor(ctx, &ateapi.CreateActorRequest{Actor: actor}, w.permit)
	if err == nil {
		return actorOf(created), nil
	}
	if !HasCode(err, codes.AlreadyExists) {
		return nil, err
	}
	// An earlier try may have worked and lost its reply.
	existing, err := w.Actor(ctx, wanted.Key)
	if err != nil {
		return nil, err
	}
	if existing == nil || existing.Template != wanted.Template {
		return nil, ErrReplaced
	}
	return existing, nil
}

// Update applies edit to the actor's template and holds as they are now, and stores the result.
func (w *Writer) Update(ctx context.Context, actor *Actor, edit func(*Actor) error) (*Actor, error) {
	try := func() (*Actor, error) {
		stored, err := w.reread(ctx, actor)
		if err != nil {
			return nil, backoff.Permanent(err)
		}
		before := actorOf(stored)
		after := *before
		if err := edit(&after); err != nil {
			return nil, backoff.Permanent(err)
		}
		if after.Template == before.Template && after.Holds == before.Holds {
			return before, nil
		}
		stored.ActorTemplate, stored.WorkerSelector = after.Template.proto(), selectorWith(after.Holds, stored.GetWorkerSelector())
		updated, err := w.api.UpdateActor(ctx, &ateapi.UpdateActorRequest{Actor: stored}, w.permit)
		if err != nil && !HasCode(err, codes.Aborted) {
			err = backoff.Permanent(err)
		}
		return actorOf(updated), err
	}
	// Aborted also means that someone's suspend or resume has the actor's lock, which takes seconds.
	delays := &backoff.ExponentialBackOff{InitialInterval: 20 * time.Millisecond, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: time.Second}
	return backoff.Retry(ctx, try, backoff.WithBackOff(delays), backoff.WithMaxElapsedTime(callTimeout))
}

func (w *Writer) reread(ctx context.Context, actor *Actor) (*ateapi.Actor, error) {
	stored, err := w.api.GetActor(ctx, &ateapi.GetActorRequest{Actor: refOf(actor.Key)})
	if err == nil && stored.GetMetadata().GetUid() != actor.UID {
		return nil, ErrReplaced
	}
	return stored, err
}

// Resume returns once the runner listens.
func (w *Writer) Resume(ctx context.Context, actor *Actor) (*Actor, error) {
	reply, err := w.api.ResumeActor(ctx, &ateapi.ResumeActorRequest{Actor: refOf(actor.Key)}, w.permit)
	return actorOf(reply.GetActor()), err
}

// Suspend returns once the snapshot is stored; an asynchronous one would die with its node.
func (w *Writer) Suspend(ctx context.Context, actor *Actor) (*Actor, error) {
	options := &ateapi.SuspendOptions{Mode: ateapi.DurabilityMode_DURABILITY_MODE_SYNCHRONOUS}
	reply, err := w.api.SuspendActor(ctx, &ateapi.SuspendActorRequest{Actor: refOf(actor.Key), Options: options}, w.permit)
	return actorOf(reply.GetActor()), err
}

// Recover takes a crashed actor back to its last snapshot. Substrate would also revert a
// running actor and lose its work, so the state is read again before each try.
func (w *Writer) Recover(ctx context.Context, actor *Actor) (*Actor, error) {
	errRecovered := errors.New("no longer crashed")
	stillBroken := permit{check: func() error {
		stored, err := w.reread(ctx, actor)
		if err != nil {
			return err
		}
		if actor = actorOf(stored); !actor.IsBroken() {
			return errRecovered
		}
		return nil
	}}
	reply, err := w.api.RevertActor(ctx, &ateapi.RevertActorRequest{Actor: refOf(actor.Key)}, stillBroken, w.permit)
	if errors.Is(err, errRecovered) {
		return actor, nil
	}
	return actorOf(reply.GetActor()), err
}

// Delete removes the actor and its files, unless it has just been quarantined. A half-done
// delete has a higher version, so its guard is the uid alone.
func (w *Writer) Delete(ctx context.Context, actor *Actor) error {
	stored, err := w.reread(ctx, actor)
	if err != nil {
		return ignore(err, codes.NotFound)
	}
	options := &ateapi.DeleteOptions{Uid: actor.UID}
	if now := actorOf(stored); now.State != Deleting {
		if now.Holds.IsQuarantined() {
			return ErrQuarantined
		}
		options.Version = stored.GetMetadata().GetVersion()
	}
	_, err = w.api.DeleteActor(ctx, &ateapi.DeleteActorRequest{Actor: refOf(actor.Key), Options: options}, w.permit)
	return ignore(err, codes.NotFound)
}
