package local_test

import (
	"errors"
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"

	"github.com/axsync/axsync/internal/runtime/localtest"
	"github.com/axsync/axsync/substrate/ateapi"
)

// forTasks makes 256 calls at once, as the reconciler does.
func (a api) forTasks(count int, call func(name string) error) {
	const parallel = 256
	var group errgroup.Group
	for first := range parallel {
		group.Go(func() (err error) {
			for i := first; i < count && err == nil; i += parallel {
				err = call(fmt.Sprint("task-", i))
			}
			return err
		})
	}
	a.expect(codes.OK, group.Wait())
}

func (a api) startTask(name string) error {
	var errs [4]error
	ctx := a.t.Context()
	_, errs[0] = a.CreateActorTemplate(ctx, &ateapi.CreateActorTemplateRequest{ActorTemplate: newTemplate(name)})
	_, errs[1] = a.CreateActor(ctx, &ateapi.CreateActorRequest{Actor: &ateapi.Actor{Metadata: meta(name), ActorTemplate: ref(name)}})
	_, errs[2] = a.CreateActorEgressPolicy(ctx, &ateapi.CreateActorEgressPolicyRequest{Actor: ref(name), EgressPolicy: newPolicy("a.example", "b.example")})
	_, errs[3] = a.ResumeActor(ctx, &ateapi.ResumeActorRequest{Actor: ref(name)})
	return errors.Join(errs[:]...)
}

func (a api) readFleet(count int) {
	ctx := a.t.Context()
	a.allPages(func(options *ateapi.ListOptions) (string, error) {
		reply, err := a.ListActors(ctx, &ateapi.ListActorsRequest{Options: options})
		return reply.GetNextPageToken(), err
	})
	a.allPages(func(options *ateapi.ListOptions) (string, error) {
		reply, err := a.ListActorTemplates(ctx, &ateapi.ListActorTemplatesRequest{Options: options})
		return reply.GetNextPageToken(), err
	})
	a.forTasks(count, func(name string) error {
		_, err := a.GetActorEgressPolicy(ctx, &ateapi.GetActorEgressPolicyRequest{Actor: ref(name), Name: ateapi.PolicyName})
		return err
	})
}

func (a api) allPages(list func(*ateapi.ListOptions) (string, error)) {
	for token, more := "", true; more; more = token != "" {
		var err error
		token, err = list(&ateapi.ListOptions{PageToken: token})
		a.expect(codes.OK, err)
	}
}

func BenchmarkFleet(b *testing.B) {
	for _, count := range []int{1000, 10_000, 100_000} {
		b.Run(fmt.Sprint("apply/", count), func(b *testing.B) {
			for b.Loop() {
				a := connect(b, localtest.Start(b)).seed()
				a.forTasks(count, a.startTask)
			}
		})
		b.Run(fmt.Sprint("read/", count), func(b *testing.B) {
			a := connect(b, localtest.Start(b)).seed()
			a.forTasks(count, a.startTask)
			for b.Loop() {
				a.readFleet(count)
			}
		})
	}
}
