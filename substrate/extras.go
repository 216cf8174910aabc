package substrate

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"

	"github.com/axsync/axsync/substrate/extras"
)

// ExtraSettings asks which settings of axsync.yaml the target enforces and Substrate v1 cannot. A cluster has none.
func (c *Client) ExtraSettings(ctx context.Context) ([]string, error) {
	reply, err := extras.NewExtrasClient(c.connection).Describe(ctx, &extras.DescribeRequest{})
	// A server may check the role first, and no role has a method that it does not know.
	if errors.Is(err, ErrNotV1) || HasCode(err, codes.PermissionDenied) {
		return nil, nil
	}
	return reply.GetSettings(), err
}
