package substrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/substrate/ateapi"
	"github.com/axsync/axsync/substrate/batch"
	"github.com/axsync/axsync/substrate/extras"
)

const (
	callTimeout = 30 * time.Second
	// lifecycleTimeout covers pulling an image or uploading a snapshot.
	lifecycleTimeout = 10 * time.Minute
	maxTries         = 6
)

var (
	// ErrUnreachable means that there is no connection, so other calls would fail too.
	ErrUnreachable = errors.New("cannot reach Substrate")
	// ErrNotV1 means that the server does not know the v1 API.
	ErrNotV1 = errors.New("axsync needs Substrate v1")
)

// Error is a call that Substrate refused.
type Error struct {
	Method  string
	Code    codes.Code
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %s (%s)", e.Method, e.Message, e.Code) }

// HasCode reports whether Substrate answered with code.
func HasCode(err error, code codes.Code) bool {
	refusal, isRefusal := errors.AsType[*Error](err)
	return isRefusal && refusal.Code == code
}

// FitsNoWorker reports whether a resume failed for want of a worker. Substrate has answered
// so with two codes.
func FitsNoWorker(err error) bool {
	refusal, isRefusal := errors.AsType[*Error](err)
	return isRefusal && refusal.Method == path.Base(ateapi.Control_ResumeActor_FullMethodName) &&
		(refusal.Code == codes.ResourceExhausted || refusal.Code == codes.FailedPrecondition)
}

// permit is a call option: its check must pass before each try.
type permit struct {
	grpc.EmptyCallOption
	check func() error
}

// call adds the deadline, the permit and retries to every RPC.
func (c *Client) call(ctx context.Context, method string, request, reply any, connection *grpc.ClientConn,
	invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	send := func(ctx context.Context) error {
		if c.batches != nil && goesInBatch(method) {
			err := c.batches.Invoke(ctx, method, request.(proto.Message), reply.(proto.Message))
			if !errors.Is(err, batch.ErrNotCarried) {
				return err
			}
		}
		return invoke(ctx, method, request, reply, connection, options...)
	}
	try := func() (struct{}, error) {
		err := c.attempt(ctx, method, options, send)
		if err != nil && !mayPass(method, status.Code(err)) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}
	delays := &backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: time.Second}
	_, err := backoff.Retry(ctx, try, backoff.WithBackOff(delays), backoff.WithMaxTries(maxTries), backoff.WithMaxElapsedTime(time.Minute))
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return c.explain(ctx, method, request, err)
}

var controlPrefix = "/" + ateapi.Control_ServiceDesc.ServiceName + "/"

// goesInBatch leaves lists out, so that no revocation is queued behind a page.
func goesInBatch(method string) bool {
	name, isControl := strings.CutPrefix(method, controlPrefix)
	return isControl && !strings.HasPrefix(name, "List") || method == extras.Policies_SetPolicy_FullMethodName
}

// attempt makes one try. A call that may take minutes uses no slot of the window, so that it
// cannot keep a revocation waiting.
func (c *Client) attempt(ctx context.Context, method string, options []grpc.CallOption, invoke func(context.Context) error) (err error) {
	timeout := timeoutOf(method)
	if timeout == callTimeout {
		epoch, waitErr := c.window.enter(ctx)
		if waitErr != nil {
			return waitErr
		}
		defer func() { c.window.leave(epoch, status.Code(err) == codes.ResourceExhausted) }()
	}
	for _, option := range options {
		if permit, isPermit := option.(permit); isPermit {
			if err := permit.check(); err != nil {
				return err
			}
		}
	}
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return invoke(bounded)
}

func timeoutOf(method string) time.Duration {
	switch method {
	case ateapi.Control_ResumeActor_FullMethodName, ateapi.Control_SuspendActor_FullMethodName,
		ateapi.Control_RevertActor_FullMethodName, ateapi.Control_DeleteActor_FullMethodName, ateapi.Control_CreateTag_FullMethodName:
		return lifecycleTimeout
	}
	return callTimeout
}

func mayPass(method string, code codes.Code) bool {
	switch code {
	case codes.Unavailable, codes.DeadlineExceeded:
		return true
	case codes.Aborted:
		// An update's guard may be stale, so its caller reads again instead.
		return method != ateapi.Control_UpdateActor_FullMethodName && method != ateapi.Control_UpdateActorEgressPolicy_FullMethodName &&
			method != extras.Policies_SetPolicy_FullMethodName
	case codes.ResourceExhausted:
		// For a resume this means a full cluster, which outlasts these retries.
		return method != ateapi.Control_ResumeActor_FullMethodName
	}
	return false
}

func (c *Client) explain(ctx context.Context, method string, request any, err error) error {
	if permanent, isPermanent := errors.AsType[*backoff.PermanentError](err); isPermanent {
		err = permanent.Err
	}
	answer, isAnswer := status.FromError(err)
	if !isAnswer {
		return err
	}
	message := c.mask(ctx, answer.Message(), request)
	switch {
	case answer.Code() == codes.Unimplemented:
		return fmt.Errorf("%w, and the server at %s does not serve %s; Substrate 0.x has another API", ErrNotV1, c.config.Address, method)
	case answer.Code() == codes.Unavailable && c.connection.GetState() != connectivity.Ready:
		return advise(fmt.Errorf("%w at %s: %s", ErrUnreachable, c.config.Address, message), c.config.connectionFix(ctx, message))
	}
	refusal := &Error{Method: path.Base(method), Code: answer.Code(), Message: message}
	return advise(refusal, cmp.Or(c.config.refusalFix(ctx, method, request, answer.Code()), ownRunnerFix(answer.Message())))
}

// readPages reads a list to its end. A page may be empty, so only an empty token ends it.
// A missing atespace has no items.
func readPages(size int32, readPage func(*ateapi.ListOptions) (nextToken string, err error)) error {
	for token := ""; ; {
		next, err := readPage(&ateapi.ListOptions{PageSize: size, PageToken: token})
		if err != nil || next == "" {
			return ignore(err, codes.NotFound)
		}
		if next == token {
			return errors.New("a list does not end: Substrate gave the same page token twice")
		}
		token = next
	}
}

func ignore(err error, code codes.Code) error {
	if HasCode(err, code) {
		return nil
	}
	return err
}

// ListEach joins the lists of several atespaces.
func ListEach[T any](ctx context.Context, atespaces []string, list func(context.Context, string) ([]T, error)) ([]T, error) {
	lists := make([][]T, len(atespaces))
	err := parallel.Each(ctx, len(atespaces), Concurrency, func(i int) (err error) {
		lists[i], err = list(ctx, atespaces[i])
		if HasCode(err, codes.PermissionDenied) {
			return fmt.Errorf("reading atespace %s needs its viewer role: %w", atespaces[i], err)
		}
		return err
	})
	return slices.Concat(lists...), err
}
