package local_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/charmbracelet/log"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/axsync/axsync/internal/runtime/local"
	"github.com/axsync/axsync/internal/runtime/localtest"
	"github.com/axsync/axsync/internal/runtime/sandbox"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/substrate/ateapi"
)

// The test binary is also the detached runtime, and the program in each sandbox.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == filepath.Base(launch.RunnerPath) {
		log.Fatal(serveAsGuest())
	}
	sandbox.Reexec()
	if len(os.Args) == 3 && os.Args[1] == "serve" {
		home, _ := local.DefaultHome()
		if err := local.Serve(context.Background(), home, local.Options{Sandbox: os.Args[2]}, log.Default()); err != nil {
			log.Fatal(err)
		}
		return
	}
	m.Run()
}

// serveAsGuest notes each start and each SIGTERM in /workspace/events, and serves its files.
func serveAsGuest() error {
	events, err := os.OpenFile("/workspace/events", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	fmt.Fprint(events, "start ")
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)
	go func() {
		<-terminated
		fmt.Fprint(events, "stop ")
		syscall.Exit(0)
	}()
	http.Handle("/", http.FileServer(http.Dir("/")))
	http.HandleFunc("/exit", func(http.ResponseWriter, *http.Request) { syscall.Exit(7) })
	http.HandleFunc("/stream", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "first")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	http.HandleFunc("/sh", serveShell)
	http.HandleFunc("/fetch", serveFetch)
	other, err := net.Listen("tcp", ":8000")
	if err != nil {
		return err
	}
	go func() {
		log.Fatal(http.Serve(other, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "other port") })))
	}()
	return http.ListenAndServe(":80", nil)
}

const space = "team"

var hold = &ateapi.Selector{MatchLabels: map[string]string{"example.com/hold": "yes"}}

func ref(name string) *ateapi.ObjectRef { return &ateapi.ObjectRef{Atespace: space, Name: name} }

func meta(name string) *ateapi.ResourceMetadata {
	return &ateapi.ResourceMetadata{Atespace: space, Name: name}
}

func newTemplate(name string) *ateapi.ActorTemplate {
	return &ateapi.ActorTemplate{
		Metadata:  meta(name),
		Resources: &ateapi.ResourceRequirements{Limits: &ateapi.Resources{CpuMillicores: 1000, MemoryBytes: 1 << 30}},
		Volumes: []*ateapi.Volume{
			{Name: "work", DurableDir: &ateapi.DurableDirVolumeSource{}},
			{Name: "runner", Image: &ateapi.ImageVolumeSource{Reference: local.RunnerImage}},
			{Name: "info", SystemInfo: &ateapi.SystemInfoVolumeSource{DataSources: []*ateapi.SystemInfoDataSource{{
				ActorMetadata: &ateapi.ActorMetadataDataSource{Items: []*ateapi.ActorMetadataItem{
					{Field: ateapi.ActorMetadataField_ACTOR_METADATA_FIELD_NAME, Path: "actor/name"},
				}},
			}}}},
		},
		Containers: []*ateapi.Container{{
			Name: "main", Image: local.HostImage, Command: []string{launch.RunnerPath},
			Env:         []*ateapi.EnvVar{{Name: "SPEC", Value: strings.Repeat("x", 600)}},
			WakeupProbe: &ateapi.WakeupProbe{HttpGet: &ateapi.HttpGetAction{Port: 80}},
			VolumeMounts: []*ateapi.VolumeMount{
				{Name: "work", MountPath: "/workspace"}, {Name: "runner", MountPath: launch.RunnerDir}, {Name: "info", MountPath: "/run/info"},
			},
		}},
	}
}

func newPolicy(hosts ...string) *ateapi.EgressPolicy {
	return &ateapi.EgressPolicy{Metadata: meta("default"), Rules: []*ateapi.EgressRule{{Https: &ateapi.HttpsRule{Hostnames: hosts}}}}
}

// api calls a runtime. Each method fails the test unless the call ends with the wanted code.
type api struct {
	ateapi.ControlClient
	t    testing.TB
	home local.Home
}

func connect(t testing.TB, home local.Home) api { return api{localtest.Client(t, home), t, home} }

// seed adds the atespace, the template "base", and actors of it.
func (a api) seed(actors ...string) api {
	a.t.Helper()
	_, err := a.CreateAtespace(a.t.Context(), &ateapi.CreateAtespaceRequest{Atespace: &ateapi.Atespace{Metadata: &ateapi.ResourceMetadata{Name: space}}})
	a.expect(codes.OK, err)
	a.addTemplate(codes.OK, newTemplate("base"))
	for _, name := range actors {
		a.addActor(codes.OK, name, "base")
	}
	return a
}

func (a api) expect(want codes.Code, err error) {
	a.t.Helper()
	if status.Code(err) != want {
		a.t.Fatalf("got %v, want %v", err, want)
	}
}

func (a api) addTemplate(want codes.Code, template *ateapi.ActorTemplate) *ateapi.ActorTemplate {
	a.t.Helper()
	stored, err := a.CreateActorTemplate(a.t.Context(), &ateapi.CreateActorTemplateRequest{ActorTemplate: template})
	a.expect(want, err)
	return stored
}

func (a api) addActor(want codes.Code, name, template string) {
	a.t.Helper()
	_, err := a.CreateActor(a.t.Context(), &ateapi.CreateActorRequest{Actor: &ateapi.Actor{Metadata: meta(name), ActorTemplate: ref(template)}})
	a.expect(want, err)
}

func (a api) actor(name string) *ateapi.Actor {
	a.t.Helper()
	actor, err := a.GetActor(a.t.Context(), &ateapi.GetActorRequest{Actor: ref(name)})
	a.expect(codes.OK, err)
	return actor
}

func (a api) update(want codes.Code, name string, edit func(*ateapi.Actor)) {
	a.t.Helper()
	actor := a.actor(name)
	edit(actor)
	_, err := a.UpdateActor(a.t.Context(), &ateapi.UpdateActorRequest{Actor: actor})
	a.expect(want, err)
}

func (a api) move(want codes.Code, name, template string) {
	a.t.Helper()
	a.update(want, name, func(actor *ateapi.Actor) { actor.ActorTemplate = ref(template) })
}

func (a api) resume(want codes.Code, name string) (resumed bool) {
	a.t.Helper()
	reply, err := a.ResumeActor(a.t.Context(), &ateapi.ResumeActorRequest{Actor: ref(name)})
	a.expect(want, err)
	return reply.GetResumed()
}

func (a api) suspend(want codes.Code, name string) *ateapi.Actor {
	a.t.Helper()
	reply, err := a.SuspendActor(a.t.Context(), &ateapi.SuspendActorRequest{Actor: ref(name)})
	a.expect(want, err)
	return reply.GetActor()
}

func (a api) revert(want codes.Code, name string) {
	a.t.Helper()
	_, err := a.RevertActor(a.t.Context(), &ateapi.RevertActorRequest{Actor: ref(name)})
	a.expect(want, err)
}

func (a api) delete(want codes.Code, name string, guards *ateapi.DeleteOptions) {
	a.t.Helper()
	_, err := a.DeleteActor(a.t.Context(), &ateapi.DeleteActorRequest{Actor: ref(name), Options: guards})
	a.expect(want, err)
}

func (a api) awaitState(name, state string) {
	a.t.Helper()
	testbed.Eventually(a.t, func() error {
		if got := a.actor(name).Status; got.State.String() != "ACTOR_STATE_"+state {
			return fmt.Errorf("%s has status %v, want %s", name, got, state)
		}
		return nil
	})
}

func (a api) route(protocols *http.Protocols, name, path string) *http.Response {
	a.t.Helper()
	transport := &http.Transport{
		Protocols: protocols, DisableKeepAlives: true,
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return net.Dial("unix", a.home.RouterSocket())
		},
	}
	request, err := http.NewRequestWithContext(a.t.Context(), http.MethodGet, "http://router"+path, nil)
	a.expect(codes.OK, err)
	request.Header.Set("ate-target-actor", space+"/"+name)
	response, err := transport.RoundTrip(request)
	a.expect(codes.OK, err)
	return response
}

func (a api) expectPage(name, path string, code int, anyOf ...string) {
	a.t.Helper()
	response := a.route(nil, name, path)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	holds := func(text string) bool { return strings.Contains(string(body), text) }
	if err != nil || response.StatusCode != code || !slices.ContainsFunc(anyOf, holds) {
		a.t.Fatalf("%s gave %d %q (%v), want %d with %q", path, response.StatusCode, body, err, code, anyOf)
	}
}
