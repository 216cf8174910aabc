package sync_test

import (
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/substrate/ateapi"
	"github.com/axsync/axsync/sync"
)

func TestAHalfMadeForkNeverRunsItsParentsCommand(t *testing.T) {
	w := newWorld(t)
	w.task("parent", "command: [pay-invoices]")
	w.apply()
	tag := substrate.TagName("child", substrate.OwnerMark("acme"), time.Now())
	must(0, w.do(lifecycle.Fork{Tag: tag}, "parent"))(t)
	w.task("child", "command: [look]")
	w.files[manifest.ConfigFile] = "tasks: [{match: {name: child}, forkOf: " + tag + "}]\n"
	w.failCalls("UpdateActor", "child", codes.Internal)
	must(w.tryApply())(t)
	w.proxy.Hook(nil)
	w.freeze()
	must(w.tryApply())(t)
	if w.actor("child").IsUp() && w.commands("child")[0] != "look" {
		t.Fatalf("child runs %v", w.commands("child"))
	}
}

func TestOurOwnFailedCheckpointIsNoDrift(t *testing.T) {
	l := newLooping(t)
	l.task("a", "")
	l.start(func(loop *sync.Loop) { sweepOften(loop); loop.SelfHeal = false })
	l.sync()
	l.failCalls("ResumeActor", "", codes.ResourceExhausted)
	_ = l.do(lifecycle.Checkpoint{}, "a")
	l.proxy.Hook(nil)
	l.eventually("up", func() any { return l.actor("a").IsUp() }, "true")
}

func TestASuspendLeftHalfWayIsFinished(t *testing.T) {
	for name, change := range map[string]func(*world){
		"retired":      func(w *world) { w.remove("a") },
		"suspend true": func(w *world) { w.task("a", "suspend: true") },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.tasks("", "a", "b")
			w.apply()
			change(w)
			w.failCalls("SuspendActor", "", codes.Internal)
			must(w.tryApply())(t)
			// By the contract, a failed call can leave the actor in the in-between state.
			w.proxy.Hook(func(call *testbed.Call) error {
				err := call.Forward()
				actors := []*ateapi.Actor{}
				switch reply := call.Reply.(type) {
				case *ateapi.Actor:
					actors = append(actors, reply)
				case *ateapi.ListActorsResponse:
					actors = reply.GetActors()
				}
				for _, actor := range actors {
					if actor.GetMetadata().GetName() == "a" {
						actor.Status.State = substrate.Suspending
					}
				}
				return err
			})
			equal(t, "changes", len(w.plan().Changes), 1)
		})
	}
}

func TestAFailedForkLeavesItsParentRunning(t *testing.T) {
	w := newWorld(t)
	w.task("a", "")
	w.apply()
	w.failCalls("CreateTag", "", codes.Internal)
	_ = w.do(lifecycle.Fork{Tag: "t"}, "a")
	equal(t, "up", w.actor("a").IsUp(), true)
}

func TestARetriedCreateTagIsNotTakenForDone(t *testing.T) {
	w := newWorld(t)
	w.task("a", "")
	w.apply()
	// By the contract, a failed CreateTag leaves an unfinished tag, to be deleted before a retry.
	answers := make(chan codes.Code, 1)
	answers <- codes.Unavailable
	w.proxy.Hook(func(call *testbed.Call) error {
		if call.Method != "CreateTag" {
			return call.Forward()
		}
		select {
		case code := <-answers:
			return status.Error(code, "upload failed")
		default:
			return status.Error(codes.AlreadyExists, "exists")
		}
	})
	if w.do(lifecycle.Fork{Tag: "t"}, "a") == nil {
		t.Fatal("the fork reports success, and no usable tag exists")
	}
}
