package batch

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// ErrNotCarried means that a call was not made, and needs a stream of its own: it is too large,
// or the server takes no batches.
var ErrNotCarried = errors.New("no batch carries this call")

// Client makes calls in batches. It is safe for concurrent use, and ends with its connection.
type Client struct {
	api BatchesClient

	mutex sync.Mutex
	// current is nil until the next call opens a stream.
	current   *exchange
	lastID    uint64
	isRefused bool
}

// exchange is one stream. Waiting is guarded by the Client's mutex.
type exchange struct {
	outbox  *outbox
	waiting map[uint64]chan<- *Part
	// err is set before the channels of waiting are closed.
	err error
}

// NewClient opens no stream before the first call.
func NewClient(connection grpc.ClientConnInterface) *Client {
	return &Client{api: NewBatchesClient(connection)}
}

// Invoke makes one try of a call, and fails as that would by itself.
func (c *Client) Invoke(ctx context.Context, method string, request, reply proto.Message) error {
	if err := ctx.Err(); err != nil {
		return status.FromContextError(err).Err()
	}
	body, err := proto.Marshal(request)
	if err != nil {
		return status.Errorf(codes.Internal, "encoding the request: %v", err)
	}
	part, answers := &Part{Method: method, Body: body}, make(chan *Part, 1)
	e := c.enqueue(part, answers)
	if e == nil {
		return ErrNotCarried
	}
	select {
	case <-ctx.Done():
		c.forget(e, part.Id)
		return status.FromContextError(ctx.Err()).Err()
	case answer := <-answers:
		if answer == nil {
			return e.err
		}
		return decodeReply(answer, reply)
	}
}

func decodeReply(answer *Part, reply proto.Message) error {
	if code := codes.Code(answer.Code); code != codes.OK {
		return status.Error(code, string(answer.Body))
	}
	if err := proto.Unmarshal(answer.Body, reply); err != nil {
		return status.Errorf(codes.Internal, "decoding the reply: %v", err)
	}
	return nil
}

// enqueue returns nil for a part that it does not take.
func (c *Client) enqueue(part *Part, answers chan<- *Part) *exchange {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.isRefused || len(part.Body) > maxBytes {
		return nil
	}
	if c.current == nil {
		c.current = &exchange{outbox: newOutbox(), waiting: map[uint64]chan<- *Part{}}
		go c.run(c.current)
	}
	c.lastID++
	part.Id = c.lastID
	c.current.waiting[part.Id] = answers
	c.current.outbox.add(part)
	return c.current
}

func (c *Client) forget(e *exchange, id uint64) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	delete(e.waiting, id)
}

// run carries an exchange until its stream breaks, and then fails the calls that still wait.
func (c *Client) run(e *exchange) {
	err := c.carry(e)
	c.mutex.Lock()
	defer c.mutex.Unlock()
	switch {
	case status.Code(err) == codes.Unimplemented:
		c.isRefused, err = true, ErrNotCarried
	case errors.Is(err, io.EOF):
		err = status.Error(codes.Unavailable, "the server closed the stream")
	}
	c.current, e.err = nil, err
	for _, answers := range e.waiting {
		close(answers)
	}
}

func (c *Client) carry(e *exchange) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	stream, err := c.api.Exchange(ctx)
	if err != nil {
		return err
	}
	// Recv says why a send has failed.
	go e.outbox.drain(ctx, func(requests *Batch) error { return stream.Send(c.stillWanted(e, requests)) })
	for {
		replies, err := stream.Recv()
		if err != nil {
			return err
		}
		c.deliver(e, replies)
	}
}

// stillWanted drops the requests whose callers have given up, and may hold no lease any more.
func (c *Client) stillWanted(e *exchange, requests *Batch) *Batch {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	requests.Parts = slices.DeleteFunc(requests.Parts, func(part *Part) bool { return e.waiting[part.Id] == nil })
	return requests
}

func (c *Client) deliver(e *exchange, replies *Batch) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, part := range replies.Parts {
		if answers := e.waiting[part.Id]; answers != nil {
			delete(e.waiting, part.Id)
			answers <- part
		}
	}
}
