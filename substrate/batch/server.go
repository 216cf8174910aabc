package batch

import (
	"context"
	"errors"
	"io"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// Server hands each request to the handler and the interceptor that it would meet by itself.
// A handler's context is the stream's, so it does not end when one caller gives up.
type Server struct {
	UnimplementedBatchesServer

	methods   map[string]method
	intercept grpc.UnaryServerInterceptor
}

type method struct {
	handler        grpc.MethodHandler
	implementation any
}

// NewServer returns a Server with no methods.
func NewServer(intercept grpc.UnaryServerInterceptor) *Server {
	return &Server{methods: map[string]method{}, intercept: intercept}
}

// RegisterService adds the unary methods of a service. It must come before the first call.
func (s *Server) RegisterService(service *grpc.ServiceDesc, implementation any) {
	for _, one := range service.Methods {
		s.methods["/"+service.ServiceName+"/"+one.MethodName] = method{one.Handler, implementation}
	}
}

// Exchange answers until the client ends the stream, and returns once every call has ended.
func (s *Server) Exchange(stream Batches_ExchangeServer) error {
	ctx, cancel := context.WithCancel(stream.Context())
	replies, idle := newOutbox(), make(chan *Part)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer close(idle)
	defer cancel()
	workers.Go(func() { replies.drain(ctx, stream.Send) })
	for {
		requests, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, request := range requests.Parts {
			// A call may take minutes, so none waits for a worker. One that is used again has its stack grown.
			select {
			case idle <- request:
			default:
				workers.Go(func() {
					for next := request; next != nil; next = <-idle {
						replies.add(s.answer(ctx, next))
					}
				})
			}
		}
	}
}

func (s *Server) answer(ctx context.Context, request *Part) *Part {
	body, err := s.handle(ctx, request)
	if err != nil {
		failure := status.Convert(err)
		return &Part{Id: request.Id, Code: uint32(failure.Code()), Body: []byte(failure.Message())}
	}
	return &Part{Id: request.Id, Body: body}
}

func (s *Server) handle(ctx context.Context, request *Part) ([]byte, error) {
	called, isKnown := s.methods[request.Method]
	if !isKnown {
		return nil, status.Errorf(codes.Unimplemented, "unknown method %s", request.Method)
	}
	decode := func(message any) error {
		if err := proto.Unmarshal(request.Body, message.(proto.Message)); err != nil {
			return status.Errorf(codes.Internal, "decoding the request: %v", err)
		}
		return nil
	}
	reply, err := called.handler(called.implementation, ctx, decode, s.intercept)
	if err != nil {
		return nil, err
	}
	return proto.Marshal(reply.(proto.Message))
}
