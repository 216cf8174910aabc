package control

import (
	"context"

	"github.com/axsync/axsync/substrate/extras"
)

func (e extrasServer) ListRequests(ctx context.Context, request *extras.ListRequestsRequest) (*extras.Requests, error) {
	return e.ledger.Requests(ctx, request)
}

func (e extrasServer) ListTraffic(_ context.Context, request *extras.ListTrafficRequest) (*extras.Traffic, error) {
	return e.ledger.Traffic(request)
}

func (e extrasServer) ListUsage(_ context.Context, request *extras.ListUsageRequest) (*extras.Usage, error) {
	return e.ledger.Usage(request)
}

func (e extrasServer) GetTrajectory(_ context.Context, request *extras.GetTrajectoryRequest) (*extras.TrajectoryPart, error) {
	return e.ledger.Trajectory(request)
}
