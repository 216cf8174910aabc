package control

import (
	"context"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/runtime/ledger"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/substrate/extras"
)

// extrasServer tells what this runtime does beyond Substrate v1.
type extrasServer struct {
	extras.UnimplementedExtrasServer
	ledger *ledger.Ledger
}

func (extrasServer) Describe(context.Context, *extras.DescribeRequest) (*extras.Description, error) {
	return &extras.Description{Settings: []string{
		launch.SecretsSetting, egress.RequestsSetting, egress.TCPSetting, egress.BudgetSetting, egress.TrajectorySetting,
	}}, nil
}
