package sync_test

import (
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/substrate/ateapi"
	"github.com/axsync/axsync/sync"
)

func TestEveryListIsReadToItsEnd(t *testing.T) {
	w := newWorld(t)
	var all strings.Builder
	for i := range 2500 {
		all.WriteString("---\n" + document("Task", "t"+strconv.Itoa(i), ""))
	}
	w.files["all.yaml"] = all.String()
	must(w.tryApply())(t)

	// Each list now opens with an empty page that has a token.
	w.proxy.Hook(func(call *testbed.Call) error {
		request, isList := call.Request.(interface{ GetOptions() *ateapi.ListOptions })
		if isList && request.GetOptions().GetPageToken() == "" {
			switch reply := call.Reply.(type) {
			case *ateapi.ListActorsResponse:
				reply.NextPageToken = "start"
			case *ateapi.ListActorTemplatesResponse:
				reply.NextPageToken = "start"
			}
			return nil
		}
		if isList && request.GetOptions().GetPageToken() == "start" {
			request.GetOptions().PageToken = ""
		}
		return call.Forward()
	})
	equal(t, "actors", len(must(w.target.Substrate.Actors(t.Context(), "default"))(t)), 2500)
	equal(t, "templates", len(must(w.target.Substrate.Templates(t.Context(), "default"))(t)), 2500)
}

func TestAnItemThatAListSkipsIsNotTakenForAbsent(t *testing.T) {
	w := newWorld(t)
	w.task("a", "")
	w.apply()
	w.proxy.Hook(func(call *testbed.Call) error {
		if strings.HasPrefix(call.Method, "List") {
			return nil
		}
		return call.Forward()
	})
	equal(t, "changes", actions(w.plan().Changes), nil)
}

func TestPlanningNeedsOnlyTheAtespacesViewerRole(t *testing.T) {
	w := newWorld(t)
	w.task("a", "")
	w.apply()
	w.flush()
	w.proxy.Hook(func(call *testbed.Call) error {
		if list, isList := call.Request.(*ateapi.ListActorsRequest); call.IsWrite() || isList && list.GetAtespace() == "" {
			return status.Error(codes.PermissionDenied, "not a global viewer")
		}
		return call.Forward()
	})
	equal(t, "unchanged tasks", w.plan().Unchanged, 1)
}

func TestAServerThatIsNotV1IsRefused(t *testing.T) {
	w := newWorld(t)
	w.task("a", "")
	w.proxy.Hook(func(*testbed.Call) error { return status.Error(codes.Unimplemented, "unknown service") })
	if _, err := w.reconciler().Plan(t.Context(), sync.Request{Fleet: w.fleet()}); !errors.Is(err, substrate.ErrNotV1) {
		t.Errorf("err = %v", err)
	}
}

func TestLostRepliesGiveOneActorThatStartsOnce(t *testing.T) {
	w := newWorld(t)
	w.gateway("a.example.com")
	w.task("a", viaGateway)
	var writes, starts atomic.Int32
	w.proxy.Hook(func(call *testbed.Call) error {
		err := call.Forward()
		if reply, isResume := call.Reply.(*ateapi.ResumeActorResponse); isResume && reply.GetResumed() {
			starts.Add(1)
		}
		if call.IsWrite() && writes.Add(1)%2 == 1 {
			return status.Error(codes.Unavailable, "the reply was lost")
		}
		return err
	})
	w.wantApply("create a")
	equal(t, "starts", starts.Load(), 1)
	equal(t, "actors", len(must(w.direct.Actors(t.Context(), ""))(t)), 1)
}

func TestOneTasksFailureDoesNotStopTheRest(t *testing.T) {
	w := newWorld(t)
	w.task("a", "")
	w.task("b", "")
	w.proxy.Hook(func(call *testbed.Call) error {
		if resume, isResume := call.Request.(*ateapi.ResumeActorRequest); isResume && resume.GetActor().GetName() == "a" {
			return status.Error(codes.ResourceExhausted, "no worker has room for the actor")
		}
		return call.Forward()
	})
	equal(t, "done", actions(must(w.tryApply())(t).Done()), []string{"create b"})
	if pending := w.status("a"); pending.Phase != lifecycle.PhasePending || !strings.Contains(pending.Ready().Message, "no worker has room") {
		t.Errorf("status = %+v, want Pending with the reason", pending)
	}
	w.proxy.Hook(nil)
	w.wantApply("update a")
}

func TestAPlanSlowsDownForAServerThatPushesBack(t *testing.T) {
	w := newWorld(t)
	w.files["axsync.yaml"] = "tasks: [{match: {name: a}, matrix: {count: 1000}}]\n"
	w.task("a", "")
	must(w.tryApply())(t)
	var inFlight, refused atomic.Int32
	w.proxy.Hook(func(call *testbed.Call) error {
		defer inFlight.Add(-1)
		if inFlight.Add(1) > 8 {
			refused.Add(1)
			return status.Error(codes.ResourceExhausted, "too many requests")
		}
		time.Sleep(2 * time.Millisecond) // A slow server, so that calls overlap.
		return call.Forward()
	})
	equal(t, "tasks that were read", w.plan().Unchanged, 1000)
	if refused.Load() > 800 {
		t.Errorf("%d calls were refused", refused.Load())
	}
}
