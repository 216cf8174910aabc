package review

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/internal/reconciler/github"
	"github.com/axsync/axsync/internal/reconciler/report"
)

const (
	// planTimeout bounds the fetch and the look-ups of one pull request.
	planTimeout = 5 * time.Minute
	problemLife = 2 * time.Minute
	// maxRound is how long a round goes on before it looks for new pushes.
	maxRound = 15 * time.Second
	slowPlan = 5 * time.Second
)

// pulls is the job that keeps each open pull request's plan current.
type pulls struct {
	*leadership
	planner planner
	open    map[int]*openPull
	// queued has the plan of each commit in the merge queue.
	queued       map[string]report.Review
	queueFailure string
}

// openPull is what is known of one pull request.
type openPull struct {
	// head and base are what was last planned.
	head string
	base base
	// expires is set for a plan with a problem that may pass, such as an image that is yet to be pushed.
	expires time.Time
	// took is the time of the last plan.
	took time.Duration
	// plain is the plan. If it asks for approvals, approved is how it reads with them.
	plain, approved *draft
	asked           [][]string
	// current is one of the two, and sent is the last that GitHub has taken.
	current, sent *draft
	// isMuted says that another pull request with the same head gives that commit its status.
	isMuted bool

	retry   *backoff.ExponentialBackOff
	retryAt time.Time
	logged  string
}

func newPulls(t *leadership) *pulls {
	p := &pulls{leadership: t, planner: planner{config: &t.config}}
	p.planner.reset()
	return p
}

// baseOf is not ready while the loop has yet to apply the tip: a plan would show the tip's changes too.
func (p *pulls) baseOf(fleet fleetState) (at base, ready bool) {
	at = base{tip: p.config.Followed.Tip(), good: fleet.good}
	return at, at.tip != "" && (at.tip == fleet.passed || at.tip == fleet.invalid)
}

func (p *pulls) round(ctx context.Context) error {
	if p.current().Fleet == "" {
		return nil
	}
	listed, err := p.config.Client.OpenPulls(ctx, strings.TrimPrefix(p.config.Git.Branch, "refs/heads/"))
	if err != nil {
		return err
	}
	p.track(listed)
	p.showListed(listed)
	p.muteTwins(listed)
	p.prioritize(listed)
	if err := p.visitQueue(ctx, listed); err != nil {
		p.logOnce(&p.queueFailure, "cannot review the merge queue yet", err)
	}
	started := time.Now()
	for _, pull := range listed {
		fleet := p.current()
		at, ready := p.baseOf(fleet)
		if !ready || ctx.Err() != nil {
			return ctx.Err()
		}
		if planned := p.visit(ctx, fleet, at, pull); planned && time.Since(started) > maxRound {
			parallel.Wake(p.wakePulls)
			return nil
		}
	}
	return nil
}

// muteTwins leaves a commit's status to one pull request: the repository's own, then the oldest.
// Else a fork could open one for a failing commit, and turn it green with an offline plan.
func (p *pulls) muteTwins(listed []github.Pull) {
	slices.SortFunc(listed, func(a, b github.Pull) int {
		return cmp.Or(falseFirst(a.IsFork(), b.IsFork()), cmp.Compare(a.Number, b.Number))
	})
	taken := map[string]bool{}
	for _, pull := range listed {
		if known := p.open[pull.Number]; known.isMuted != taken[pull.Head.Commit] {
			known.isMuted, known.sent = taken[pull.Head.Commit], nil
		}
		taken[pull.Head.Commit] = true
	}
}

// prioritize puts forks last, so that no stream of their pushes leaves other plans stale, and
// slow plans behind quick ones. Someone waits for the plan of a new push, and nobody for that of a moved base.
func (p *pulls) prioritize(listed []github.Pull) {
	slices.SortStableFunc(listed, func(a, b github.Pull) int {
		knownA, knownB := p.open[a.Number], p.open[b.Number]
		return cmp.Or(
			falseFirst(a.IsFork(), b.IsFork()),
			falseFirst(knownA.took > slowPlan, knownB.took > slowPlan),
			falseFirst(knownA.head == a.Head.Commit, knownB.head == b.Head.Commit),
		)
	})
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

func (p *pulls) track(listed []github.Pull) {
	open := make(map[int]*openPull, len(listed))
	for _, pull := range listed {
		open[pull.Number] = cmp.Or(open[pull.Number], p.open[pull.Number])
		if open[pull.Number] == nil {
			open[pull.Number] = &openPull{retry: github.NewBackOff()}
		}
		delete(p.open, pull.Number)
	}
	if len(p.open) > 0 {
		p.mutex.Lock()
		p.fleet.closings++
		p.mutex.Unlock()
		parallel.Wake(p.wakeResults)
		if len(open) == 0 {
			p.planner.reset()
		}
	}
	p.open = open
}

// visit does what a pull request needs. Its failure holds up no other.
func (p *pulls) visit(ctx context.Context, fleet fleetState, at base, pull github.Pull) (planned bool) {
	known, publisher := p.open[pull.Number], Publisher{p.config.Client, fleet.Identity}
	if time.Now().Before(known.retryAt) {
		return false
	}
	var err error
	expired := !known.expires.IsZero() && time.Now().After(known.expires)
	planned = known.head != pull.Head.Commit || known.base != at || expired
	if planned {
		err = p.replan(ctx, fleet, at, pull)
	}
	if err == nil {
		err = p.publish(ctx, publisher, pull)
	}
	if err != nil {
		known.retryAt = p.wakeAfter(known.retry.NextBackOff())
		p.logOnce(&known.logged, "cannot review a pull request yet", err, "number", pull.Number)
	} else {
		known.retry.Reset()
		known.logged = ""
	}
	return planned
}

// wakeAfter asks for a round, and says for when. With a webhook, the next poll may be hours away.
func (p *pulls) wakeAfter(pause time.Duration) time.Time {
	due, wake := time.Now().Add(pause), p.wakePulls
	time.AfterFunc(pause, func() { parallel.Wake(wake) })
	return due
}

func (p *pulls) replan(ctx context.Context, fleet fleetState, at base, pull github.Pull) error {
	bounded, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	known := p.open[pull.Number]
	known.head, known.expires, known.current, known.asked = "", time.Time{}, nil, nil
	started := time.Now()
	review, err := p.planner.plan(bounded, fleet.Identity, at, pull)
	known.took = time.Since(started)
	if err != nil {
		// The first failure is often a ref that GitHub has yet to move.
		if known.logged != "" && !known.isMuted && ctx.Err() == nil {
			p.statuses.Post(statusOf(fleet.Identity, planContext, pull.Head.Commit, github.Error, "not planned yet; see axsync's log"))
		}
		return err
	}
	// A pull request that was just merged is listed as open for a moment, and must keep its reviewed plan.
	merged, err := p.isMerged(ctx, at, pull, review)
	if err != nil {
		return err
	}
	known.head, known.base = pull.Head.Commit, at
	if merged {
		return nil
	}
	if review.Plan != nil && len(review.Plan.Problems) > 0 {
		known.expires = p.wakeAfter(problemLife)
	}
	if !pull.IsFork() {
		review.Drifted = len(fleet.drift)
	}
	publisher := Publisher{p.config.Client, fleet.Identity}
	known.plain, known.approved = publisher.draft(review), nil
	known.current, known.asked = known.plain, approversAsked(review.Plan)
	if known.asked != nil {
		review.Approved = true
		known.approved = publisher.draft(review)
	}
	p.config.Log.Debug("planned", "pull", pull.Number, "verdict", known.plain.verdict)
	return nil
}

func (p *pulls) isMerged(ctx context.Context, at base, pull github.Pull, review report.Review) (bool, error) {
	if !review.IsEmpty() {
		return false, nil
	}
	if contained, err := p.planner.git.Repository().IsStrictAncestor(pull.Head.Commit, at.tip); contained || err != nil {
		return contained, err
	}
	now, err := p.config.Client.Pull(ctx, pull.Number)
	return now.MergedAt != "", err
}

func (p *pulls) publish(ctx context.Context, publisher Publisher, pull github.Pull) error {
	known := p.open[pull.Number]
	var approvalErr error
	if known.asked != nil {
		var approved bool
		approved, approvalErr = publisher.hasApprovals(ctx, pull, known.asked)
		if approved {
			known.current = known.approved
		} else if approvalErr == nil {
			known.current = known.plain
		}
	}
	if known.current == nil || known.current == known.sent {
		return approvalErr
	}
	p.showDraft(pull.Number, known.current)
	known.sent = nil
	url, err := publisher.send(ctx, pull.Number, known.current)
	// A token that may not comment can still give the verdict.
	if status := known.current.status; !known.isMuted && (err == nil || github.Fix(err) != "") {
		status.URL = url
		if p.config.Links != nil {
			status.URL = p.config.Links.Pull(pull.Number)
		}
		p.statuses.Post(status)
	}
	if err == nil {
		known.sent = known.current
	}
	return cmp.Or(err, approvalErr)
}
