package substrate

import (
	"context"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate/extras"
)

// Tokens has each token in one field, but Reasoning is a part of Output.
type Tokens struct {
	Input      int64 `json:"input"`
	CacheRead  int64 `json:"cacheRead"`
	CacheWrite int64 `json:"cacheWrite"`
	Output     int64 `json:"output"`
	Reasoning  int64 `json:"reasoning"`
	// Estimated were charged where a reply did not say.
	Estimated int64 `json:"estimated"`
	// Total is what counts against a budget.
	Total int64 `json:"total"`
}

func tokensOf(t *extras.Tokens) Tokens {
	return Tokens{t.GetInput(), t.GetCacheRead(), t.GetCacheWrite(), t.GetOutput(), t.GetReasoning(), t.GetEstimated(), t.Total()}
}

// Plus sums each field.
func (t Tokens) Plus(o Tokens) Tokens {
	return Tokens{
		t.Input + o.Input, t.CacheRead + o.CacheRead, t.CacheWrite + o.CacheWrite, t.Output + o.Output,
		t.Reasoning + o.Reasoning, t.Estimated + o.Estimated, t.Total + o.Total,
	}
}

// Spending is what one run spent on one model in one day.
type Spending struct {
	Task manifest.Key
	Run  int
	// Day is its start, in UTC.
	Day time.Time
	// Model is empty where it is not known. It is printable ASCII.
	Model string
	// Refused counts the calls that a spent budget kept back.
	Calls, Refused int64
	Tokens         Tokens
}

// Usage lists whole days, from that of scope.Since on.
func (c *Client) Usage(ctx context.Context, scope Scope) ([]Spending, error) {
	reply, err := c.extras().ListUsage(ctx, &extras.ListUsageRequest{Scope: scope.encode()})
	var spendings []Spending
	for _, s := range reply.GetSpendings() {
		spendings = append(spendings, Spending{ledgerKey(s.Task), int(s.Run), ledgerTime(s.Day), s.Model, s.Calls, s.Refused, tokensOf(s.Tokens)})
	}
	return spendings, ledgerError(err)
}

// UsageByRun has what the gateway has counted for an actor's runs, by their numbers. A cluster counts nothing.
func (c *Client) UsageByRun(ctx context.Context, task manifest.Key, uid string) (map[int]launch.Usage, error) {
	reply, err := c.extras().ListUsage(ctx, &extras.ListUsageRequest{Scope: Scope{Tasks: []manifest.Key{task}}.encode(), ActorUid: uid})
	if lacksExtras(err) {
		return nil, nil
	}
	sums := map[int32]*extras.Tokens{}
	for _, s := range reply.GetSpendings() {
		sums[s.Run] = sums[s.Run].Plus(s.Tokens)
	}
	byRun := map[int]launch.Usage{}
	for run, tokens := range sums {
		byRun[int(run)] = tokens.AsUsage()
	}
	return byRun, err
}

// CopyTrajectory writes a run's model calls, as a line of JSON each. Run 0 is the latest that has any.
func (c *Client) CopyTrajectory(ctx context.Context, to io.Writer, task manifest.Key, run int) error {
	request := &extras.GetTrajectoryRequest{Task: ledgerName(task), Run: int32(run)}
	for {
		part, err := c.extras().GetTrajectory(ctx, request)
		if HasCode(err, codes.NotFound) {
			return fmt.Errorf("no such trajectory of %s is kept; one is written for each run that calls a model while the task has `trajectory: true`", task.Name)
		}
		if err != nil || len(part.Content) == 0 {
			return ledgerError(err)
		}
		if _, err := to.Write(part.Content); err != nil {
			return err
		}
		request.Run, request.Offset = part.Run, request.Offset+int64(len(part.Content))
	}
}
