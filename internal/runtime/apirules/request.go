// Package apirules holds what Substrate v1 asks of a request, apart from any stored object:
// limits, formats and defaults.
package apirules

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/substrate/ateapi"
)

// Admit fills in the request's defaults, or returns InvalidArgument with the path of a bad field.
func Admit(request proto.Message) error {
	if write, isWrite := request.(interface{ GetEgressPolicy() *ateapi.EgressPolicy }); isWrite && write.GetEgressPolicy() != nil {
		// A client may send back the extras that it read, but cannot write them this way.
		write.GetEgressPolicy().SetExtras(nil)
	}
	if f := cmp.Or(unknownField(request.ProtoReflect()), checkRequest(request)); f != nil {
		return status.Error(codes.InvalidArgument, strings.TrimPrefix(f.Error(), ": "))
	}
	return nil
}

func unknownField(message protoreflect.Message) *fault {
	if unknown := message.GetUnknown(); len(unknown) > 0 {
		number, _, _ := protowire.ConsumeTag(unknown)
		return &fault{problem: "has unknown field " + strconv.Itoa(int(number))}
	}
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if field.Message() == nil || field.IsMap() || !message.Has(field) {
			continue
		}
		if !field.IsList() {
			if f := unknownField(message.Get(field).Message()); f != nil {
				return in(string(field.Name()), f)
			}
			continue
		}
		items := message.Get(field).List()
		for j := range items.Len() {
			if f := unknownField(items.Get(j).Message()); f != nil {
				return inItem(string(field.Name()), j, f)
			}
		}
	}
	return nil
}

func checkRequest(request proto.Message) *fault {
	return cmp.Or(checkSubject(request), checkOptions(request))
}

func checkSubject(request proto.Message) *fault {
	switch r := request.(type) {
	case *ateapi.CreateActorRequest:
		return required("actor", r.Actor, checkActor)
	case *ateapi.UpdateActorRequest:
		return cmp.Or(required("actor", r.Actor, checkActor), in("actor.metadata", checkGuards(r.Actor.GetMetadata())))
	case *ateapi.CreateActorEgressPolicyRequest:
		return checkPolicyOf(r.Actor, r.EgressPolicy)
	case *ateapi.UpdateActorEgressPolicyRequest:
		return cmp.Or(checkPolicyOf(r.Actor, r.EgressPolicy), in("egress_policy.metadata", checkGuards(r.EgressPolicy.GetMetadata())))
	case *ateapi.GetActorEgressPolicyRequest:
		return cmp.Or(required("actor", r.Actor, checkRef), checkPolicyName("name", r.Name))
	case *ateapi.DeleteActorEgressPolicyRequest:
		return cmp.Or(required("actor", r.Actor, checkRef), checkPolicyName("name", r.Name))
	case *ateapi.CreateActorTemplateRequest:
		return required("actor_template", r.ActorTemplate, checkTemplate)
	case *ateapi.CreateAtespaceRequest:
		return required("atespace", r.Atespace, func(a *ateapi.Atespace) *fault {
			return required("metadata", a.Metadata, func(m *ateapi.ResourceMetadata) *fault { return checkGlobalName(m.Atespace, m.Name) })
		})
	case *ateapi.CreateTagRequest:
		return required("tag", r.Tag, checkTag)
	case interface{ GetTag() *ateapi.ObjectRef }:
		return required("tag", r.GetTag(), checkRef)
	case interface{ GetActor() *ateapi.ObjectRef }:
		return required("actor", r.GetActor(), checkRef)
	case interface{ GetActorTemplate() *ateapi.ObjectRef }:
		return required("actor_template", r.GetActorTemplate(), checkRef)
	case interface{ GetAtespace() *ateapi.ObjectRef }:
		return required("atespace", r.GetAtespace(), func(ref *ateapi.ObjectRef) *fault { return checkGlobalName(ref.Atespace, ref.Name) })
	case interface{ GetAtespace() string }:
		if r.GetAtespace() != "" {
			return label("atespace", r.GetAtespace())
		}
	}
	return nil
}

func checkOptions(request proto.Message) *fault {
	switch r := request.(type) {
	case interface{ GetOptions() *ateapi.ListOptions }:
		return cmp.Or(
			between("options.page_size", r.GetOptions().GetPageSize(), 0, math.MaxInt32),
			length("options.page_token", r.GetOptions().GetPageToken(), 0, 256))
	case interface{ GetOptions() *ateapi.DeleteOptions }:
		uid := r.GetOptions().GetUid()
		return cmp.Or(
			must("options.version", r.GetOptions().GetVersion() >= 0, "must not be negative"),
			must("options.uid", uid == "" || isUUID(uid), "must be a UUID"))
	case *ateapi.SuspendActorRequest:
		return knownEnum("options.mode", r.Options.GetMode(), ateapi.DurabilityMode_name)
	}
	return nil
}

func isUUID(text string) bool { return len(text) == 36 && uuid.Validate(text) == nil }

func checkGlobalName(atespace, name string) *fault {
	return cmp.Or(must("atespace", atespace == "", "must be empty"), label("name", name))
}

func checkRef(ref *ateapi.ObjectRef) *fault {
	return cmp.Or(label("atespace", ref.Atespace), label("name", ref.Name))
}

func checkMetadata(metadata *ateapi.ResourceMetadata) *fault {
	return cmp.Or(label("atespace", metadata.Atespace), label("name", metadata.Name))
}

func checkGuards(metadata *ateapi.ResourceMetadata) *fault {
	return cmp.Or(
		must("uid", isUUID(metadata.GetUid()), "is required in an update, and must be a UUID"),
		must("version", metadata.GetVersion() >= 1, "is required in an update"))
}

func checkActor(actor *ateapi.Actor) *fault {
	return cmp.Or(
		required("metadata", actor.Metadata, checkMetadata),
		required("actor_template", actor.ActorTemplate, checkRef),
		optional("worker_selector", actor.WorkerSelector, checkSelector),
		optional("source_tag", actor.SourceTag, checkRef))
}

func checkTag(tag *ateapi.Tag) *fault {
	return cmp.Or(
		required("metadata", tag.Metadata, checkMetadata),
		required("source_actor", tag.SourceActor, checkRef),
		must("metadata.atespace", tag.Metadata.GetAtespace() == tag.SourceActor.GetAtespace(), "must be that of source_actor"),
		must("scope", tag.Scope != ateapi.TagScope_TAG_SCOPE_UNSPECIFIED, "is required"),
		knownEnum("scope", tag.Scope, ateapi.TagScope_name))
}

var labelWord = regexp.MustCompile(`^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$`)

func checkSelector(selector *ateapi.Selector) *fault {
	for key, value := range selector.MatchLabels {
		name := key
		if prefix, rest, found := strings.Cut(key, "/"); found && isSubdomain(prefix) {
			name = rest
		}
		if !labelWord.MatchString(name) || value != "" && !labelWord.MatchString(value) {
			return &fault{"match_labels", "must hold Kubernetes label keys and values"}
		}
	}
	return must("match_labels", len(selector.MatchLabels) >= 1 && len(selector.MatchLabels) <= 10, "must have 1 to 10 labels")
}

func isSubdomain(text string) bool {
	for part := range strings.SplitSeq(text, ".") {
		if !egress.IsLabel(part) {
			return false
		}
	}
	return len(text) <= 253
}
