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

// server hands each request to the handler and the interceptor that it would meet by itself.
type server struct {
	UnimplementedBatchesServer

	handlers       map[string]grpc.MethodHandler
	implementation any
	intercept      grpc.UnaryServerInterceptor
}

// Register serves the unary methods of a service in batches. Their context is the stream's, so
// it does not end when one caller gives up.
func Register(registrar grpc.ServiceRegistrar, service *grpc.ServiceDesc, implementation any, intercept grpc.UnaryServerInterceptor) {
	s := &server{handlers: map[string]grpc.MethodHandler{}, implementation: implementation, intercept: intercept}
	for _, method := range service.Methods {
		s.handlers["/"+service.ServiceName+"/"+method.MethodName] = method.Handler
	}
	RegisterBatchesServer(registrar, s)
}

// Exchange answers until the client ends the stream, and returns once every call has ended.
func (s *server) Exchange(stream Batches_ExchangeServer) error {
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

func (s *server) answer(ctx context.Context, request *Part) *Part {
	body, err := s.handle(ctx, request)
	if err != nil {
		failure := status.Convert(err)
		return &Part{Id: request.Id, Code: uint32(failure.Code()), Body: []byte(failure.Message())}
	}
	return &Part{Id: request.Id, Body: body}
}

func (s *server) handle(ctx context.Context, request *Part) ([]byte, error) {
	handler := s.handlers[request.Method]
	if handler == nil {
		return nil, status.Errorf(codes.Unimplemented, "unknown method %s", request.Method)
	}
	decode := func(message any) error {
		if err := proto.Unmarshal(request.Body, message.(proto.Message)); err != nil {
			return status.Errorf(codes.Internal, "decoding the request: %v", err)
		}
		return nil
	}
	reply, err := handler(s.implementation, ctx, decode, s.intercept)
	if err != nil {
		return nil, err
	}
	return proto.Marshal(reply.(proto.Message))
}
