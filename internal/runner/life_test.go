package runner

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/axsync/axsync/internal/runner/durable"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/launch/ateenv"
)

func TestInputsAndMetadata(t *testing.T) {
	spec := shell(`echo $(cat $AX_GOAL_FILE $AX_CONFIG_FILE $AX_SESSION_FILE $AX_MCP_CONFIG_FILE) $AX_MODEL $GEMINI_API_KEY \
		$GOOGLE_GEMINI_BASE_URL ${AX_OUTPUT_FILE#$PWD} $AX_METADATA_URL; sleep 600`, &launch.Workspace{Name: "w", Files: []launch.File{{Path: "f"}}})
	spec.Name, spec.Goal, spec.Config, spec.SessionID = "t", "g", []byte(`{"a":1}`), "s"
	spec.Model = &launch.Model{Name: "m", Provider: "google", BaseURL: "https://model.example"}
	b := start(t, t.TempDir(), launch.Assignment{Run: "a", Spec: spec})
	b.until(func(launch.Status) bool { return b.lastLine() != "" })
	url, found := strings.CutPrefix(b.lastLine(), `g{"a":1}s{"mcpServers":{}} m ax-placeholder https://model.example /.axsync/output `)
	if !found {
		t.Fatal(url)
	}
	wantParts(t, fetch(t, url+"/metadata/v1alpha1/ax/task"), "kind: Task", "name: t", "sessionId: s")
	for _, path := range []string{"workspace", "workspaces"} {
		wantParts(t, fetch(t, url+"/metadata/v1alpha1/ax/"+path), "kind: Workspace", "name: w", "- path: f")
	}
}

func TestTheRunnerWorksAloneFromAXsVariables(t *testing.T) {
	b := startWith(t, t.TempDir(), []launch.Variable{
		{Name: launch.TaskVariable, Value: "{kind: Task, metadata: {name: t}, spec: {command: [cat, f], workspaces: [{name: w}]}}"},
		{Name: launch.WorkspacesVariable, Value: "{kind: Workspace, metadata: {name: w}, spec: {files: [{path: f, content: alone}]}}"},
	})
	b.awaitLine("alone")
}

func TestARunKeepsTheTimeOfItsFirstStart(t *testing.T) {
	root, spec := t.TempDir(), shell("exec sleep 1000", &launch.Workspace{})
	first := boot(t, root, "one", spec, launch.Running).StartedAt
	testbed.Equal(t, boot(t, root, "one", spec, launch.Running).StartedAt, first)
	if next := boot(t, root, "two", spec, launch.Running).StartedAt; !next.After(first) {
		t.Errorf("the next run began at %s, and the first at %s", next, first)
	}
}

func TestTheTimeLimitIsSummedOverStarts(t *testing.T) {
	root := t.TempDir()
	spec := shell("printf x >>n; cat n; echo; sleep 600", &launch.Workspace{})
	spec.TimeLimit = time.Hour
	for _, want := range []string{"x", "xx"} {
		b := start(t, root, launch.Assignment{Run: "a", Spec: spec})
		b.awaitLine(want)
		b.await(launch.Running)
		b.stop()
	}
	spec.TimeLimit = must(durable.Load[runRecord](must(durable.Open(root+"/workspace")), runRecordName)).Spent
	if spec.TimeLimit == 0 {
		t.Fatal("no time was recorded")
	}
	for _, run := range []string{"a", "b"} {
		status := boot(t, root, run, spec, launch.Exited)
		if status.ExitCode != 124 || !strings.Contains(status.Message, "time limit") {
			t.Errorf("got %+v", status)
		}
		if run == "a" && read(root, "workspace/n") != "xx" {
			t.Error("the command started with no time left")
		}
	}
}

// serveEcho listens on each address, prints the last, and answers with the request's path.
func serveEcho(addresses []string) {
	var listener net.Listener
	for _, address := range addresses {
		listener = must(net.Listen("tcp", address))
		go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { //nolint:errcheck // it ends with the process
			fmt.Fprint(w, "echo ", r.RequestURI)
		}))
	}
	fmt.Println(listener.Addr())
	select {}
}

func echoTask(port string, addresses ...string) launch.Assignment {
	return launch.Assignment{Run: "a", Spec: launch.Spec{
		Command: append([]string{must(os.Executable())}, addresses...), Env: map[string]string{roleVariable: "server", "PORT": port},
	}}
}

func TestForwarding(t *testing.T) {
	const anyPort = "127.0.0.1:0"
	t.Run("a request waits for the only listener and keeps its path", func(t *testing.T) {
		b := start(t, t.TempDir(), echoTask("", anyPort))
		for _, path := range []string{"/a//b?c=d", "/metadata/v1alpha1/ax/task"} {
			wantParts(t, b.get(path), "echo "+path)
		}
	})
	t.Run("two listeners need PORT", func(t *testing.T) {
		b := start(t, t.TempDir(), echoTask("", anyPort, anyPort))
		b.until(func(launch.Status) bool { return b.lastLine() != "" })
		wantParts(t, b.get("/"), "set PORT")
		address := b.lastLine()
		b.stop()
		_, port, _ := net.SplitHostPort(address)
		wantParts(t, start(t, t.TempDir(), echoTask(port, anyPort, address)).get("/"), "echo /")
	})
	t.Run("a finished task says so", func(t *testing.T) {
		wantParts(t, start(t, t.TempDir(), launch.Assignment{Run: "a", Spec: shell("true", &launch.Workspace{})}).get("/"), "has finished")
	})
}

func TestIdleness(t *testing.T) {
	t.Parallel()
	becomesIdle := func(b *booted) { b.until(func(s launch.Status) bool { return s.IdleSeconds > 0.3 }) }
	becomesBusy := func(b *booted) { b.until(func(s launch.Status) bool { return s.IdleSeconds == 0 }) }

	b := start(t, t.TempDir(), echoTask("", "127.0.0.1:0"))
	b.until(func(launch.Status) bool { return b.lastLine() != "" })
	address := b.lastLine()
	becomesIdle(b)
	connection := must(net.Dial("tcp", address))
	becomesBusy(b)
	connection.Close()
	becomesIdle(b)
	b.until(func(s launch.Status) bool { return b.lastLine() != "" && s.IdleSeconds < 0.3 })

	root := t.TempDir()
	b = start(t, root, launch.Assignment{Run: "a", Spec: shell("mkfifo go; cat go; while :; do :; done", &launch.Workspace{})})
	becomesIdle(b)
	put(t, root, "workspace/go", "")
	becomesBusy(b)
}

func guestOf(t *testing.T, debug bool) *grpc.ClientConn {
	b := start(t, t.TempDir(), launch.Assignment{Run: "a", Spec: launch.Spec{Debug: debug}})
	connection := must(grpc.NewClient(b.address, grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() { connection.Close() })
	return connection
}

func TestGuestProcesses(t *testing.T) {
	ctx, client := t.Context(), ateenv.NewProcessServiceClient(guestOf(t, true))
	finish := func(request *ateenv.StartProcessRequest) (size int, code int32) {
		id := must(client.StartProcess(ctx, request)).GetProcessId()
		for stream := must(client.StreamProcessOutput(ctx, &ateenv.StreamProcessOutputRequest{ProcessId: id, Follow: true})); ; {
			output := must(stream.Recv())
			if size += len(output.GetStdout()); output.GetExit() != nil {
				return size, must(client.GetProcess(ctx, &ateenv.GetProcessRequest{ProcessId: id})).GetExitCode()
			}
		}
	}
	t.Run("output beyond the buffer arrives whole", func(t *testing.T) {
		request := &ateenv.StartProcessRequest{Command: []string{"sh", "-c", "head -c $N /dev/zero; sleep 600 & exit 3"}, Env: map[string]string{"N": "30000000"}}
		if size, code := finish(request); size != 30000000 || code != 3 {
			t.Error(size, code)
		}
	})
	t.Run("a timeout kills, and ended processes make room", func(t *testing.T) {
		for range 25 {
			if _, code := finish(&ateenv.StartProcessRequest{Command: []string{"sleep", "600"}, Timeout: durationpb.New(time.Millisecond)}); code != 137 {
				t.Fatal(code)
			}
		}
	})
	t.Run("ten run at once", func(t *testing.T) {
		for i := range 11 {
			_, err := client.StartProcess(ctx, &ateenv.StartProcessRequest{Command: []string{"sleep", "600"}})
			if (status.Code(err) == codes.ResourceExhausted) != (i == 10) {
				t.Error(i, err)
			}
		}
	})
	t.Run("none runs without debug", func(t *testing.T) {
		_, err := ateenv.NewProcessServiceClient(guestOf(t, false)).StartProcess(ctx, &ateenv.StartProcessRequest{Command: []string{"true"}})
		if status.Code(err) != codes.PermissionDenied {
			t.Error(err)
		}
	})
}

func TestGuestFiles(t *testing.T) {
	ctx, client := t.Context(), ateenv.NewFileSystemServiceClient(guestOf(t, true))
	for offset, text := range []string{"abc", "X"} {
		stream := must(client.WriteFile(ctx))
		if err := stream.Send(&ateenv.WriteFileRequest{Path: "d/f", SeekOffset: int64(offset), Chunk: []byte(text)}); err != nil {
			t.Fatal(err)
		}
		must(stream.CloseAndRecv())
	}
	stream := must(client.ReadFile(ctx, &ateenv.ReadFileRequest{Path: "d/f"}))
	chunk := must(stream.Recv()).GetChunk()
	if _, err := stream.Recv(); string(chunk) != "aXc" || !errors.Is(err, io.EOF) {
		t.Error(string(chunk), err)
	}
	if _, err := must(client.ReadFile(ctx, &ateenv.ReadFileRequest{Path: "absent"})).Recv(); status.Code(err) != codes.NotFound {
		t.Error(err)
	}
}
