package substrate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"google.golang.org/grpc/codes"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/axsync/axsync/substrate/ateapi"
)

// ErrNoReflection means that the server does not describe its API.
var ErrNoReflection = errors.New("the server offers no gRPC reflection")

// servedOnly is what the embedded runtime serves of our .proto, and this client neither sends nor reads.
var servedOnly = map[protoreflect.Name][]protoreflect.Name{
	"Control":              {"ListAtespaces", "DeleteAtespace", "DeleteActorEgressPolicy"},
	"ResourceMetadata":     {"delete_time"},
	"ResumeActorResponse":  {"resumed"},
	"ActorStatus":          {"assigned_node", "last_assigned_generation"},
	"ActorCrash":           {"crash_time"},
	"Snapshot":             {"uuid", "generation", "owner", "actor_template_uid", "locality"},
	"WorkerAssignment":     {"worker_pool", "worker", "node_name"},
	"Worker":               {"metadata", "worker_pool", "node_name", "labels"},
	"WorkerStatus":         {"sandbox_classes"},
	"ActorTemplate":        {"status"},
	"Container":            {"args", "resources"},
	"WakeupProbe":          {"timeout_seconds"},
	"Capabilities":         {"drop"},
	"SystemInfoDataSource": {"actor_metadata"},
	"WorkerState":          {"WORKER_STATE_UNAVAILABLE"},
	"TagScope":             {"TAG_SCOPE_PUBLISHED"},
}

func isUsed(part protoreflect.Descriptor) bool {
	return !slices.Contains(servedOnly[part.Parent().Name()], part.Name())
}

// CompareAPI lists where the server's API departs from what this client uses. What only the
// server has is no difference.
func (c *Client) CompareAPI(ctx context.Context) ([]string, error) {
	ours := ateapi.File_ateapi_proto.Services().ByName("Control")
	set, err := c.describe(ctx, ours.FullName())
	if err != nil {
		return nil, err
	}
	files, err := protodesc.FileOptions{AllowUnresolvable: true}.NewFiles(set)
	if err != nil {
		return nil, fmt.Errorf("reading the server's descriptors: %w", err)
	}
	found, _ := files.FindDescriptorByName(ours.FullName())
	theirs, isService := found.(protoreflect.ServiceDescriptor)
	if !isService {
		return nil, fmt.Errorf("%w, and the server at %s has no %s", ErrNotV1, c.config.Address, ours.FullName())
	}
	comparison := comparison{seen: map[protoreflect.FullName]bool{}}
	comparison.services(ours, theirs)
	return comparison.differences, nil
}

// describe gives no files for a symbol that the server lacks.
func (c *Client) describe(ctx context.Context, symbol protoreflect.FullName) (*descriptorpb.FileDescriptorSet, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var reply *reflection.ServerReflectionResponse
	stream, err := reflection.NewServerReflectionClient(c.connection).ServerReflectionInfo(ctx)
	if err == nil {
		err = stream.Send(&reflection.ServerReflectionRequest{
			MessageRequest: &reflection.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: string(symbol)},
		})
	}
	// After io.EOF from Send, Recv has the reason.
	if err == nil || errors.Is(err, io.EOF) {
		reply, err = stream.Recv()
	}
	if err != nil {
		err = c.explain(ctx, reflection.ServerReflection_ServerReflectionInfo_FullMethodName, nil, err)
		if errors.Is(err, ErrNotV1) || HasCode(err, codes.PermissionDenied) {
			err = ErrNoReflection
		}
		return nil, err
	}
	set := &descriptorpb.FileDescriptorSet{}
	for _, encoded := range reply.GetFileDescriptorResponse().GetFileDescriptorProto() {
		file := &descriptorpb.FileDescriptorProto{}
		if err := proto.Unmarshal(encoded, file); err != nil {
			return nil, fmt.Errorf("reading the server's descriptors: %w", err)
		}
		set.File = append(set.File, file)
	}
	return set, nil
}

type comparison struct {
	seen        map[protoreflect.FullName]bool
	differences []string
}

func (c *comparison) differ(format string, values ...any) {
	c.differences = append(c.differences, fmt.Sprintf(format, values...))
}

func (c *comparison) isNew(descriptor protoreflect.Descriptor) bool {
	defer func() { c.seen[descriptor.FullName()] = true }()
	return !c.seen[descriptor.FullName()]
}

func (c *comparison) services(ours, theirs protoreflect.ServiceDescriptor) {
	for i := range ours.Methods().Len() {
		method := ours.Methods().Get(i)
		if !isUsed(method) {
			continue
		}
		other := theirs.Methods().ByName(method.Name())
		if other == nil || other.IsStreamingClient() || other.IsStreamingServer() {
			c.differ("the server has no unary %s", method.Name())
			continue
		}
		c.messages(method.Input(), other.Input())
		c.messages(method.Output(), other.Output())
	}
}

func (c *comparison) messages(ours, theirs protoreflect.MessageDescriptor) {
	if !c.isNew(ours) {
		return
	}
	for i := range ours.Fields().Len() {
		field := ours.Fields().Get(i)
		switch other := theirs.Fields().ByNumber(field.Number()); {
		case !isUsed(field):
		case other == nil:
			c.differ("field %d of %s is %s here, and the server has none", field.Number(), ours.Name(), shapeOf(field))
		case shapeOf(field) != shapeOf(other):
			c.differ("field %d of %s is %s here and %s on the server", field.Number(), ours.Name(), shapeOf(field), shapeOf(other))
		case field.Message() != nil:
			c.messages(field.Message(), other.Message())
		case field.Enum() != nil && c.isNew(field.Enum()):
			c.enums(field.Enum(), other.Enum())
		}
	}
}

func shapeOf(field protoreflect.FieldDescriptor) string {
	return fmt.Sprintf("`%s %s %s`", field.Cardinality(), field.Kind(), field.Name())
}

func (c *comparison) enums(ours, theirs protoreflect.EnumDescriptor) {
	for i := range ours.Values().Len() {
		value := ours.Values().Get(i)
		other := theirs.Values().ByName(value.Name())
		if isUsed(value) && (other == nil || other.Number() != value.Number()) {
			c.differ("%s is %d here and not on the server", value.Name(), value.Number())
		}
	}
}
