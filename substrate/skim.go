package substrate

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
)

// skimming has a call drop the fields that its reply's type lacks, where gRPC would copy them.
var skimming = grpc.ForceCodecV2(skimmer{encoding.GetCodecV2(grpcproto.Name)})

type skimmer struct{ encoding.CodecV2 }

func (skimmer) Unmarshal(data mem.BufferSlice, reply any) error {
	whole := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer whole.Free()
	return proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(whole.ReadOnlyData(), reply.(proto.Message))
}
