package substrate

import (
	"context"
	"encoding/base64"
	"errors"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/axsync/axsync/substrate/ateapi"
)

func TestADialTimeoutNamesTheLabel(t *testing.T) {
	for subject, want := range map[string]string{"system:serviceaccount:agents:axsync": "agents", "system:serviceaccount:a:$(reboot)": "NAMESPACE"} {
		client, err := Dial(Config{
			Address: "api.ate-system.svc:443",
			Dial:    func(context.Context, string, string) (net.Conn, error) { return nil, os.ErrDeadlineExceeded },
			Token: func(context.Context) ([]byte, error) {
				return []byte("e30." + base64.RawURLEncoding.EncodeToString([]byte(`{"sub":"`+subject+`"}`)) + ".x"), nil
			},
		})
		if err != nil {
			t.Fatal(err)
		}
		_, err = client.CompareAPI(t.Context())
		if !errors.Is(err, ErrUnreachable) || !strings.HasSuffix(err.Error(), "kubectl label namespace "+want+" ate.dev/api-access=true") {
			t.Error(err)
		}
		_ = client.Close()
	}
}

func TestComparingAPIsFindsWhatWouldBeMisread(t *testing.T) {
	file := protodesc.ToFileDescriptorProto(ateapi.File_ateapi_proto)
	for _, message := range file.GetMessageType() {
		switch fields := message.GetField(); message.GetName() {
		case "ObjectRef":
			fields[0].Number, fields[1].Number = fields[1].Number, fields[0].Number
		case "SuspendOptions":
			message.Field = nil
		case "Actor":
			message.Field = append(message.Field, &descriptorpb.FieldDescriptorProto{Name: new("later"), Number: new(int32(99)), Type: descriptorpb.FieldDescriptorProto_TYPE_BOOL.Enum()})
		}
	}
	for _, enum := range file.GetEnumType() {
		if enum.GetName() == "ActorState" {
			enum.Value[5].Number = new(int32(9))
		}
	}
	service := file.GetService()[0]
	service.Method = service.GetMethod()[1:]
	theirs, err := protodesc.NewFile(file, protoregistry.GlobalFiles)
	if err != nil {
		t.Fatal(err)
	}
	comparison := comparison{seen: map[protoreflect.FullName]bool{}}
	comparison.services(ateapi.File_ateapi_proto.Services().Get(0), theirs.Services().Get(0))
	want := []string{
		"the server has no unary GetActor",
		"field 1 of ObjectRef is `optional string atespace` here and `optional string name` on the server",
		"field 2 of ObjectRef is `optional string name` here and `optional string atespace` on the server",
		"ACTOR_STATE_CRASHED is 5 here and not on the server",
		"field 1 of SuspendOptions is `optional enum mode` here, and the server has none",
	}
	if diff := cmp.Diff(want, comparison.differences); diff != "" {
		t.Error(diff)
	}
}

func TestComparingAPIsLeavesOutWhatTheClientDoesNotUse(t *testing.T) {
	var source strings.Builder
	files, _ := filepath.Glob("*.go")
	for _, name := range append(files, "ateapi/policy.go") {
		if text, _ := os.ReadFile(name); !strings.HasSuffix(name, "_test.go") && name != "schema.go" {
			source.Write(text)
		}
	}
	comparison := comparison{seen: map[protoreflect.FullName]bool{}}
	service := ateapi.File_ateapi_proto.Services().Get(0)
	comparison.services(service, service)
	for name := range comparison.seen {
		message := ateapi.File_ateapi_proto.Messages().ByName(name.Name())
		for i := 0; message != nil && i < message.Fields().Len(); i++ {
			field := message.Fields().Get(i)
			inCode := regexp.MustCompile(`(?i)(\b|Get)` + strings.ReplaceAll(string(field.Name()), "_", "") + `\b`)
			// The client reads this list as a list of atespaces.
			if field.Name() != "actor_templates" && isUsed(field) && !inCode.MatchString(source.String()) {
				t.Errorf("%s is compared, and the client does not use it: add it to servedOnly", field.FullName())
			}
		}
	}
}
