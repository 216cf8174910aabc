package substrate

import (
	"context"

	"github.com/axsync/axsync/substrate/extras"
)

// ExtraSettings asks which settings of axsync.yaml the target enforces and Substrate v1 cannot. A cluster has none.
func (c *Client) ExtraSettings(ctx context.Context) ([]string, error) {
	reply, err := c.extras().Describe(ctx, &extras.DescribeRequest{})
	if lacksExtras(err) {
		return nil, nil
	}
	return reply.GetSettings(), err
}
