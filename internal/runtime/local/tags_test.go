package local_test

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/axsync/axsync/internal/runtime/localtest"
	"github.com/axsync/axsync/substrate/ateapi"
)

// addTag tags the actor "a".
func (a api) addTag(want codes.Code, name string) {
	a.t.Helper()
	tag := &ateapi.Tag{Metadata: meta(name), SourceActor: ref("a"), Scope: ateapi.TagScope_TAG_SCOPE_ATESPACE}
	_, err := a.CreateTag(a.t.Context(), &ateapi.CreateTagRequest{Tag: tag})
	a.expect(want, err)
}

func (a api) deleteTag(want codes.Code, name string) {
	a.t.Helper()
	_, err := a.DeleteTag(a.t.Context(), &ateapi.DeleteTagRequest{Tag: ref(name)})
	a.expect(want, err)
}

func (a api) branch(want codes.Code, name *ateapi.ResourceMetadata, template, tag string) {
	a.t.Helper()
	actor := &ateapi.Actor{Metadata: name, ActorTemplate: ref(template), SourceTag: ref(tag)}
	_, err := a.CreateActor(a.t.Context(), &ateapi.CreateActorRequest{Actor: actor})
	a.expect(want, err)
}

func TestTagsKeepSubstratesRules(t *testing.T) {
	a := connect(t, localtest.Start(t)).seed("a")
	a.addTag(codes.FailedPrecondition, "no-snapshot")
	a.resume(codes.OK, "a")
	a.addTag(codes.FailedPrecondition, "running")
	a.suspend(codes.OK, "a")
	a.addTag(codes.OK, "v1")
	a.addTag(codes.AlreadyExists, "v1")

	_, err := a.CreateTag(t.Context(), &ateapi.CreateTagRequest{Tag: &ateapi.Tag{Metadata: meta("v2"), SourceActor: ref("a")}})
	expectInvalid(t, err, "tag.scope")
	elsewhere := &ateapi.ResourceMetadata{Atespace: "other", Name: "b"}
	_, err = a.CreateAtespace(t.Context(), &ateapi.CreateAtespaceRequest{Atespace: &ateapi.Atespace{Metadata: &ateapi.ResourceMetadata{Name: "other"}}})
	a.expect(codes.OK, err)
	_, err = a.CreateTag(t.Context(), &ateapi.CreateTagRequest{Tag: &ateapi.Tag{
		Metadata: elsewhere, SourceActor: ref("a"), Scope: ateapi.TagScope_TAG_SCOPE_ATESPACE,
	}})
	a.expect(codes.InvalidArgument, err)

	a.addTemplate(codes.OK, newTemplate("second"))
	a.branch(codes.FailedPrecondition, meta("b"), "second", "v1")
	a.branch(codes.FailedPrecondition, meta("b"), "base", "absent")
	a.branch(codes.FailedPrecondition, elsewhere, "base", "v1")
	a.delete(codes.OK, "a", nil)
	a.branch(codes.OK, meta("b"), "base", "v1")
	a.branch(codes.AlreadyExists, meta("b"), "base", "v1")
	a.update(codes.InvalidArgument, "b", func(actor *ateapi.Actor) { actor.SourceTag = nil })
	a.delete(codes.OK, "b", nil)

	for _, name := range []string{"base", "second"} {
		_, err = a.DeleteActorTemplate(t.Context(), &ateapi.DeleteActorTemplateRequest{ActorTemplate: ref(name)})
		a.expect(codes.OK, err)
	}
	removal := &ateapi.DeleteAtespaceRequest{Atespace: &ateapi.ObjectRef{Name: space}}
	_, err = a.DeleteAtespace(t.Context(), removal)
	a.expect(codes.FailedPrecondition, err)
	a.deleteTag(codes.OK, "v1")
	a.deleteTag(codes.NotFound, "v1")
	_, err = a.DeleteAtespace(t.Context(), removal)
	a.expect(codes.OK, err)
}

func TestABranchHasItsOwnCopyOfTheTaggedFiles(t *testing.T) {
	a := withProcesses(t)
	run := func(name, script, want string) {
		t.Helper()
		a.expectPage(name, "/sh?q="+url.QueryEscape("cd /workspace; "+script), http.StatusOK, want+" [<nil>]")
	}
	run("a", "mkdir d; printf tagged >d/f", "")
	a.suspend(codes.OK, "a")
	a.addTag(codes.OK, "v1")
	run("a", "printf later >d/f", "")

	down(t, a.home)
	ensure(t, a.home, "")
	a = connect(t, a.home)
	a.branch(codes.OK, meta("b"), "base", "v1")
	a.deleteTag(codes.OK, "v1")
	run("b", "printf ' and own' >>d/f; cat d/f", "tagged and own")
	run("a", "cat d/f", "later")
	if left, err := os.ReadDir(filepath.Join(string(a.home), "actors")); err != nil || len(left) != 2 {
		t.Errorf("want the files of two actors, got %v, %v", left, err)
	}
}
