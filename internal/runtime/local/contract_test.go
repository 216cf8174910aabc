package local_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/axsync/axsync/internal/runtime/localtest"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/substrate/ateapi"
)

func TestABadTemplateIsRefusedWithItsFieldPath(t *testing.T) {
	a := connect(t, localtest.Start(t)).seed()
	type template = ateapi.ActorTemplate
	for path, spoil := range map[string]func(*template){
		"metadata.name":                             func(p *template) { p.Metadata.Name = "Upper" },
		"resources":                                 func(p *template) { p.Resources = nil },
		"resources.limits.memory_bytes":             func(p *template) { p.Resources.Limits.MemoryBytes = 0 },
		"worker_selector.match_labels":              func(p *template) { p.WorkerSelector = &ateapi.Selector{} },
		"containers":                                func(p *template) { p.Containers = nil },
		"containers[0].image":                       func(p *template) { p.Containers[0].Image = "alpine:3" },
		"containers[0].env[0].value":                func(p *template) { p.Containers[0].Env[0].Value = strings.Repeat("x", 32769) },
		"containers[0].env[0]":                      func(p *template) { p.Containers[0].Env[0].ProtoReflect().SetUnknown([]byte{0x78, 1}) },
		"containers[0].wakeup_probe.http_get.path":  func(p *template) { p.Containers[0].WakeupProbe.HttpGet.Path = "/a?b" },
		"containers[0].volume_mounts[0].name":       func(p *template) { p.Containers[0].VolumeMounts[0].Name = "absent" },
		"containers[0].volume_mounts[0].mount_path": func(p *template) { p.Containers[0].VolumeMounts[0].MountPath = "/proc/x" },
		"containers[0].volume_mounts[1].mount_path": func(p *template) { p.Containers[0].VolumeMounts[1].MountPath = "/workspace/x" },
		"volumes[0]":                                func(p *template) { p.Volumes[0].DurableDir = nil },
		"volumes[1]":                                func(p *template) { p.Volumes[1].Name = "work" },
		"volumes[2].system_info.data_sources[0].actor_metadata.items[0].path": func(p *template) {
			p.Volumes[2].SystemInfo.DataSources[0].ActorMetadata.Items[0].Path = "../name"
		},
	} {
		bad := newTemplate("bad")
		spoil(bad)
		_, err := a.CreateActorTemplate(t.Context(), &ateapi.CreateActorTemplateRequest{ActorTemplate: bad})
		expectInvalid(t, err, "actor_template."+path)
	}
}

func TestABadPolicyIsRefusedWithItsFieldPath(t *testing.T) {
	a := connect(t, localtest.Start(t)).seed("a")
	type policy = ateapi.EgressPolicy
	for path, spoil := range map[string]func(*policy){
		"metadata.name":                   func(p *policy) { p.Metadata.Name = "other" },
		"metadata.atespace":               func(p *policy) { p.Metadata.Atespace = "other" },
		"rules[0]":                        func(p *policy) { p.Rules[0].Https = nil },
		"rules[0].https.hostnames[0]":     func(p *policy) { p.Rules[0].Https.Hostnames[0] = "192.0.2.1" },
		"rules[0].https.ports.numbers[0]": func(p *policy) { p.Rules[0].Https.Ports = &ateapi.Ports{Numbers: []int32{0}} },
		"rules[1].tls_passthrough.hostnames[0]": func(p *policy) {
			p.Rules = append(p.Rules, &ateapi.EgressRule{TlsPassthrough: &ateapi.TlsPassthroughRule{
				Hostnames: []string{"a.example"}, Ports: &ateapi.Ports{Numbers: []int32{443}},
			}})
		},
		"rules[0].https.effects.replace_headers[0].credential_uri": func(p *policy) {
			p.Rules[0].Https.Effects = &ateapi.HttpRuleEffects{ReplaceHeaders: []*ateapi.CredentialHeader{{Header: "x", CredentialUri: "ate-secret://k8s.io/one"}}}
		},
	} {
		bad := newPolicy("a.example")
		spoil(bad)
		_, err := a.CreateActorEgressPolicy(t.Context(), &ateapi.CreateActorEgressPolicyRequest{Actor: ref("a"), EgressPolicy: bad})
		expectInvalid(t, err, "egress_policy."+path)
	}
}

func expectInvalid(t *testing.T, err error, path string) {
	t.Helper()
	if s := status.Convert(err); s.Code() != codes.InvalidArgument || !strings.HasPrefix(s.Message(), path+": ") {
		t.Errorf("got %v, want InvalidArgument about %s", err, path)
	}
}

func TestTemplatesAreStoredWithTheirDefaults(t *testing.T) {
	a := connect(t, localtest.Start(t))
	a.addTemplate(codes.FailedPrecondition, newTemplate("no-atespace"))
	stored := a.seed().addTemplate(codes.OK, newTemplate("new"))
	probe := stored.Containers[0].WakeupProbe
	if probe.TimeoutSeconds != 30 || probe.HttpGet.Path != "/" || stored.Status.GoldenSnapshotStatus.ErrorMessage == "" ||
		stored.SnapshotConfig.PreferredFidelity != ateapi.SnapshotFidelity_SNAPSHOT_FIDELITY_MEMORY {
		t.Errorf("stored %v", stored)
	}
	a.addTemplate(codes.AlreadyExists, newTemplate("new"))
	_, err := a.DeleteAtespace(t.Context(), &ateapi.DeleteAtespaceRequest{Atespace: &ateapi.ObjectRef{Name: space}})
	a.expect(codes.FailedPrecondition, err)
}

func TestGuardsStopStaleWrites(t *testing.T) {
	a := connect(t, localtest.Start(t)).seed("a")
	a.addActor(codes.AlreadyExists, "a", "base")
	a.addActor(codes.FailedPrecondition, "b", "absent")
	a.update(codes.InvalidArgument, "a", func(x *ateapi.Actor) { x.Metadata.Version = 0 })
	a.update(codes.InvalidArgument, "a", func(x *ateapi.Actor) { x.SourceTag = ref("tag") })
	a.update(codes.Aborted, "a", func(x *ateapi.Actor) { x.Metadata.Uid = uuid.NewString() })
	a.update(codes.OK, "a", func(*ateapi.Actor) {})
	a.update(codes.Aborted, "a", func(x *ateapi.Actor) { x.Metadata.Version = 1 })
	a.delete(codes.Aborted, "a", &ateapi.DeleteOptions{Version: 1})
	a.delete(codes.OK, "a", &ateapi.DeleteOptions{Version: 2})
	a.delete(codes.NotFound, "a", nil)
}

func TestAPolicyBelongsToItsActor(t *testing.T) {
	a, ctx := connect(t, localtest.Start(t)).seed(), t.Context()
	create := &ateapi.CreateActorEgressPolicyRequest{Actor: ref("a"), EgressPolicy: newPolicy("a.example")}
	_, err := a.CreateActorEgressPolicy(ctx, create)
	a.expect(codes.FailedPrecondition, err)
	a.addActor(codes.OK, "a", "base")
	stored, err := a.CreateActorEgressPolicy(ctx, create)
	if err != nil || !slices.Equal(stored.Rules[0].Https.Ports.Numbers, []int32{443}) {
		t.Fatalf("stored %v, %v", stored, err)
	}
	_, err = a.CreateActorEgressPolicy(ctx, create)
	a.expect(codes.AlreadyExists, err)
	for _, want := range []codes.Code{codes.OK, codes.Aborted} {
		_, err = a.UpdateActorEgressPolicy(ctx, &ateapi.UpdateActorEgressPolicyRequest{Actor: ref("a"), EgressPolicy: stored})
		a.expect(want, err)
	}
	a.delete(codes.OK, "a", nil)
	a.addActor(codes.OK, "a", "base")
	_, err = a.GetActorEgressPolicy(ctx, &ateapi.GetActorEgressPolicyRequest{Actor: ref("a"), Name: "default"})
	a.expect(codes.NotFound, err)
}

func TestAnActorMovesOnlyWhileSuspendedAndToTheSameVolumes(t *testing.T) {
	a := connect(t, localtest.Start(t)).seed("mover")
	next := a.addTemplate(codes.OK, newTemplate("next"))
	volumes, mounts := newTemplate("volumes"), newTemplate("mounts")
	slices.Reverse(volumes.Volumes)
	slices.Reverse(mounts.Containers[0].VolumeMounts)
	a.addTemplate(codes.OK, volumes)
	a.addTemplate(codes.OK, mounts)

	a.revert(codes.FailedPrecondition, "mover")
	if !a.resume(codes.OK, "mover") || a.resume(codes.OK, "mover") {
		t.Error("only the first resume should report that it resumed")
	}
	a.move(codes.FailedPrecondition, "mover", "next")
	a.suspend(codes.OK, "mover")
	for _, unfit := range []string{"volumes", "mounts", "absent"} {
		a.move(codes.FailedPrecondition, "mover", unfit)
	}
	a.move(codes.OK, "mover", "next")
	a.resume(codes.OK, "mover")
	a.suspend(codes.OK, "mover")
	if snapshot := a.suspend(codes.OK, "mover").Status.Snapshots[0]; snapshot.Generation != 2 || snapshot.ActorTemplateUid != next.Metadata.Uid {
		t.Errorf("the snapshot is %v", snapshot)
	}

	_, err := a.DeleteActorTemplate(t.Context(), &ateapi.DeleteActorTemplateRequest{ActorTemplate: ref("next")})
	a.expect(codes.OK, err)
	a.resume(codes.FailedPrecondition, "mover")
	a.move(codes.OK, "mover", "volumes")
}

func TestAHeldActorStaysSuspended(t *testing.T) {
	t.Parallel()
	a := connect(t, localtest.Start(t)).seed("a")
	a.update(codes.OK, "a", func(x *ateapi.Actor) { x.WorkerSelector = hold })
	a.resume(codes.ResourceExhausted, "a")
	a.expectPage("a", "/", http.StatusServiceUnavailable, "no worker")
	a.awaitState("a", "SUSPENDED")
}

func TestPagesCoverOneAtespaceOnce(t *testing.T) {
	a := connect(t, localtest.Start(t)).seed("e", "d", "c", "b", "a")
	var pages []string
	request := &ateapi.ListActorsRequest{Atespace: space, Options: &ateapi.ListOptions{PageSize: 2}}
	for more := true; more; more = request.Options.PageToken != "" {
		reply, err := a.ListActors(t.Context(), request)
		a.expect(codes.OK, err)
		names := ""
		for _, actor := range reply.Actors {
			names += actor.Metadata.Name
		}
		pages, request.Options.PageToken = append(pages, names), reply.NextPageToken
	}
	if want := []string{"ab", "cd", "e"}; !slices.Equal(pages, want) {
		t.Errorf("got pages %v, want %v", pages, want)
	}
	if reply, err := a.ListActors(t.Context(), &ateapi.ListActorsRequest{Atespace: space[:3]}); err != nil || len(reply.Actors) > 0 {
		t.Errorf("another atespace lists %v, %v", reply, err)
	}
	request.Options.PageToken = "nonsense"
	_, err := a.ListActors(t.Context(), request)
	expectInvalid(t, err, "options.page_token")
}

func TestAPageOfLargeTemplatesFitsInAMessage(t *testing.T) {
	a := connect(t, localtest.Start(t)).seed()
	for i := range 6 {
		large := newTemplate(fmt.Sprint("large-", i))
		for j := range 31 {
			large.Containers[0].Env = append(large.Containers[0].Env, &ateapi.EnvVar{Name: fmt.Sprint("V", j), Value: strings.Repeat("x", 32768)})
		}
		a.addTemplate(codes.OK, large)
	}
	if reply, err := a.ListActorTemplates(t.Context(), &ateapi.ListActorTemplatesRequest{}); reply.GetNextPageToken() == "" {
		t.Errorf("there is no second page: %v", err)
	}
}

func TestTheRouterWakesASimulatedActor(t *testing.T) {
	a := connect(t, localtest.Start(t)).seed("a")
	a.expectPage("absent", "/", http.StatusNotFound, "not found")
	a.expectPage("a/b", "/", http.StatusNotFound, "ate-target-actor")
	a.expectPage("a", launch.StatusPath, http.StatusOK, `"simulated":true`)
	a.awaitState("a", "RUNNING")

	h2c := new(http.Protocols)
	h2c.SetUnencryptedHTTP2(true)
	response := a.route(h2c, "a", launch.LogsPath)
	defer response.Body.Close()
	if response.ProtoMajor != 2 || response.StatusCode != http.StatusOK {
		t.Errorf("got %s %s", response.Proto, response.Status)
	}
}
