package local_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/axsync/axsync/internal/runtime/local"
	"github.com/axsync/axsync/internal/runtime/sandbox"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/substrate/ateapi"
)

func withProcesses(t *testing.T) api {
	t.Parallel()
	if err := sandbox.Check(); err != nil {
		testbed.Skip(t, err.Error())
	}
	home := newHome(t)
	ensure(t, home, local.Namespaces)
	return connect(t, home).seed("a")
}

func TestFilesOutliveEveryStopButDelete(t *testing.T) {
	a := withProcesses(t)
	a.expectPage("a", "/run/info/actor/name", http.StatusOK, "a")
	a.suspend(codes.OK, "a")
	a.expectPage("a", "/workspace/events", http.StatusOK, "start stop start ")

	down(t, a.home)
	ensure(t, a.home, "")
	a = connect(t, a.home)
	a.awaitState("a", "RUNNING")
	kill(t, a.home)
	ensure(t, a.home, "")
	a = connect(t, a.home)
	a.awaitState("a", "RUNNING")
	a.expectPage("a", "/workspace/events", http.StatusOK, "start stop start stop start start ")

	a.expectPage("a", "/exit", http.StatusServiceUnavailable, "")
	a.awaitState("a", "CRASHED")
	a.expectPage("a", "/", http.StatusServiceUnavailable, "CRASHED")
	a.revert(codes.OK, "a")
	a.expectPage("a", "/workspace/events", http.StatusOK, "start stop start stop start start start ")

	a.delete(codes.OK, "a", nil)
	if left, err := os.ReadDir(filepath.Join(string(a.home), "actors")); err != nil || len(left) > 0 {
		t.Errorf("files are left: %v, %v", left, err)
	}
}

func TestABootHoldsTheLockAndAFailedOneCrashes(t *testing.T) {
	a := withProcesses(t)
	unready := newTemplate("unready")
	unready.Containers[0].WakeupProbe = &ateapi.WakeupProbe{TimeoutSeconds: 3, HttpGet: &ateapi.HttpGetAction{Port: 81}}
	a.addTemplate(codes.OK, unready)
	a.move(codes.OK, "a", "unready")
	resumed := make(chan error, 1)
	go func() {
		_, err := a.ResumeActor(t.Context(), &ateapi.ResumeActorRequest{Actor: ref("a")})
		resumed <- err
	}()
	a.awaitState("a", "RESUMING")
	a.suspend(codes.Aborted, "a")
	a.expect(codes.Internal, <-resumed)
	if crash := a.actor("a").Status.Crash; !strings.Contains(crash.GetMessage(), "wakeup probe") {
		t.Errorf("the crash is %v", crash)
	}
	a.resume(codes.FailedPrecondition, "a")
}

func TestTheRouterStreamsAndTunnels(t *testing.T) {
	a := withProcesses(t)
	response := a.route(nil, "a", "/stream")
	defer response.Body.Close()
	if line, err := bufio.NewReader(response.Body).ReadString('\n'); line != "first\n" {
		t.Errorf("an unfinished response starts with %q, %v", line, err)
	}

	connection, err := net.Dial("unix", a.home.RouterSocket())
	a.expect(codes.OK, err)
	defer connection.Close()
	fmt.Fprint(connection, "CONNECT actor:8000 HTTP/1.1\r\nHost: actor:8000\r\nate-target-actor: team/a\r\n\r\nGET / HTTP/1.0\r\n\r\n")
	if reply, err := io.ReadAll(connection); !strings.HasSuffix(string(reply), "other port") {
		t.Errorf("the tunnel gave %q, %v", reply, err)
	}
}
