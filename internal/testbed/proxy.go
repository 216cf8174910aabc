package testbed

import (
	"context"
	"net"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// Call is one RPC on its way through a Proxy.
type Call struct {
	// Method is short, as in "CreateActor".
	Method         string
	Request, Reply proto.Message
	// Forward sends Request to the real server and fills Reply.
	Forward func() error
}

// IsWrite reports whether the call can change anything.
func (c *Call) IsWrite() bool {
	return !strings.HasPrefix(c.Method, "Get") && !strings.HasPrefix(c.Method, "List")
}

// Proxy stands before a gRPC server, so that a test can watch, fail or rewrite unary calls.
type Proxy struct {
	Address  string
	upstream *grpc.ClientConn
	hook     atomic.Pointer[func(*Call) error]
}

// NewProxy forwards to the server on a Unix socket until the test ends.
func NewProxy(t testing.TB, socket string) *Proxy {
	t.Helper()
	upstream, err := grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	own := filepath.Join(ShortDir(t), "proxy.sock")
	listener, err := net.Listen("unix", own)
	if err != nil {
		t.Fatal(err)
	}
	proxy := &Proxy{Address: "unix://" + own, upstream: upstream}
	proxy.Hook(nil)
	server := grpc.NewServer(grpc.UnknownServiceHandler(proxy.serve), grpc.WaitForHandlers(true))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() {
		server.Stop()
		_ = upstream.Close()
	})
	return proxy
}

// Hook makes hook answer every call from now on; nil forwards them all.
func (p *Proxy) Hook(hook func(*Call) error) {
	if hook == nil {
		hook = func(call *Call) error { return call.Forward() }
	}
	p.hook.Store(&hook)
}

func (p *Proxy) serve(_ any, stream grpc.ServerStream) error {
	path, _ := grpc.MethodFromServerStream(stream)
	found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(strings.ReplaceAll(path[1:], "/", ".")))
	if err != nil {
		return err
	}
	method := found.(protoreflect.MethodDescriptor)
	if method.IsStreamingClient() {
		return status.Error(codes.Unimplemented, "the proxy takes each call by itself, as a cluster does")
	}
	call := &Call{Method: string(method.Name()), Request: newMessage(method.Input()), Reply: newMessage(method.Output())}
	call.Forward = func() error {
		return p.upstream.Invoke(context.WithoutCancel(stream.Context()), path, call.Request, call.Reply)
	}
	if err := stream.RecvMsg(call.Request); err != nil {
		return err
	}
	if err := (*p.hook.Load())(call); err != nil {
		return err
	}
	return stream.SendMsg(call.Reply)
}

func newMessage(descriptor protoreflect.MessageDescriptor) proto.Message {
	kind, _ := protoregistry.GlobalTypes.FindMessageByName(descriptor.FullName())
	return kind.New().Interface()
}
