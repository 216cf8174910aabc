// Package sync joins the pipeline: it reads the three sides, plans, and applies, once for
// a command or again and again in a Loop.
package sync

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/policy"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// Target is where fleets run.
type Target struct {
	Substrate *substrate.Client
	// Router is nil when runners cannot be asked; finished tasks then go unnoticed.
	Router *substrate.Router
	State  state.Store
	// DefaultImage is for tasks that name none; without it, such a task is a problem.
	DefaultImage string
	RunnerImage  string
	// EgressCaveat is what plans say about changing the egress of a running task.
	EgressCaveat string
	// EgressLag is how long a written policy takes to hold.
	EgressLag time.Duration
	// IsCluster says that a suspend gives the task no warning.
	IsCluster bool
	// DefaultCheckpoint is zero where a snapshot makes the command start again.
	DefaultCheckpoint time.Duration
	// Operator has the rules that no repository can loosen; it may be nil.
	Operator *policy.Rules
	// Clock is the time that plans and events go by; nil is the real one.
	Clock func() time.Time
}

// Reconciler plans and applies one fleet on a target, one pass at a time.
type Reconciler struct {
	Target
	plan.Identity
	// History says where changes come from, and gives the commit of a rollback.
	History History
	// Reviews, if set, can meet a rule that asks for an approval.
	Reviews Reviews
	// Atespaces are where else to look for tasks, for a command with no global role.
	Atespaces []string
	Project   Project

	orderBook *orderBook
	// unrecorded has what this process has narrowed since the last pass.
	unrecorded map[manifest.Key]narrowing
	// unseen has the objects that had left Git with no proof, at the last plan.
	unseen map[manifest.Key]*state.Record
	// pins has the digest of each image that the fleet runs, so that a new task gets the
	// same one as its siblings.
	pins map[string]string
	// compiled has the rules in use, by their policy's digest.
	compiled map[string]*policy.Rules
	// recordedPolicy and emptied are the head's, remembered in case the store is lost.
	recordedPolicy string
	emptied        bool
	ownPolicy      *manifest.Policy
	// digestInForce is that of recordedPolicy, and promotions are what the last plan had to wait for.
	digestInForce string
	promotions    []manifest.Promotion
}

func (r *Reconciler) mark() string { return substrate.OwnerMark(string(r.Owner())) }

// Request says what to plan.
type Request struct {
	Fleet  *manifest.Fleet
	Commit string
	// Partial limits the plan, and its cost, to Keys.
	Partial bool
	Keys    []manifest.Key
	// Narrowed says that the rest of the fleet may be behind Commit.
	Narrowed      bool
	RefreshImages bool
	AllowPrune    bool
	// Retry tries a halted rollout again.
	Retry bool
	// Unfollowed says that no loop follows the fleet.
	Unfollowed bool
	// IsPreview says that the plan is shown, and is not the one that is applied.
	IsPreview bool
	// AllOrNothing makes a rule that defers one change defer them all.
	AllOrNothing bool
	// Rules are the settings of a pull request's base, whose policy judges the changes too.
	Rules []manifest.Settings
	// IsProposal says that Fleet is not on the branch yet, and is to follow the last of Rules. Authors
	// wrote it. UnrunPolicy is its own, if Fleet has the base's in its place.
	IsProposal  bool
	Authors     []string
	UnrunPolicy *manifest.Policy

	// Operator stands in for the target's in an offline plan.
	Operator *policy.Rules

	// Newest, if set, gives the latest revision, valid or not. Tasks lose what that takes from
	// Since, which is Fleet unless IsRollback.
	Newest     func() *manifest.Fleet
	Since      *manifest.Fleet
	IsRollback bool
	// GrantNothing keeps each task within the policy of its record.
	GrantNothing bool
}

// Plan reads the target and writes nothing.
func (r *Reconciler) Plan(ctx context.Context, request Request) (_ *plan.Plan, err error) {
	ctx, span := tracer.Start(ctx, "plan", trace.WithAttributes(attribute.Bool("whole", !request.Partial)))
	defer func() { endSpan(span, err) }()
	input := plan.Input{
		Identity: r.Identity, Commit: request.Commit, Narrowed: request.Narrowed, Settings: request.Fleet.Settings,
		RefreshImages: request.RefreshImages, AllowPrune: request.AllowPrune, EgressCaveat: r.EgressCaveat, Retry: request.Retry,
		IsWhole: !request.Partial, IsRollback: request.IsRollback, Unfollowed: request.Unfollowed,
	}
	head, err := r.State.Head(ctx, r.Owner())
	if err != nil {
		return nil, err
	}
	if err := r.Project.check(r.Owner(), head, request.Fleet.Settings); err != nil {
		return nil, err
	}
	if err := r.observe(ctx, request, &input); err != nil {
		return nil, err
	}
	for _, complete := range []func(context.Context, Request, *plan.Input) error{r.pinImages, answerQueries, r.findSources, r.findUnenforceable} {
		if err := complete(ctx, request, &input); err != nil {
			return nil, err
		}
	}
	input.Now = r.now()
	judged, err := r.judge(ctx, request, head, input)
	if err == nil && request.IsPreview && request.Unfollowed {
		judged, err = r.preview(ctx, request, head, input, judged)
	}
	if other := r.Project.other(head); err == nil && other != "" {
		judged.Notes = append(judged.Notes, fmt.Sprintf("Fleet %s was last applied from %s. If that is another project, give this one another name.", r.Owner(), other))
	}
	return judged, err
}

// ApplyOptions describe one apply.
type ApplyOptions struct {
	By, Subject string
	// Request is the one that was planned.
	Request Request
	// Unchecked says that a task outside the plan has a change that no rule has seen.
	Unchecked bool
	Progress  func(done, total int)
	// Superseded is asked after each wave of restarts. Once it returns true, no further wave begins.
	Superseded func() bool
}

// Apply carries out allowed, which is what of the judged plan may be applied now.
func (r *Reconciler) Apply(ctx context.Context, writer *apply.Applier, judged, allowed *plan.Plan, options ApplyOptions) (*apply.Result, error) {
	applying := r.applyOptions(options.By, options.Request)
	applying.Subject, applying.Progress = options.Subject, options.Progress
	applying.Trace = r.trace(ctx, writer.Head().FullyChecked, judged)
	applying.Finish = func(head *state.Head) { r.finish(head, judged, options.Unchecked) }
	applying.Verify = func(ctx context.Context, wave []manifest.Key) apply.Verdict {
		verdict := apply.Verdict{Ready: true}
		if r.Router != nil {
			verdict = r.verifyWave(ctx, wave, judged.Settings.Rollout)
		}
		verdict.Pause = verdict.Failure == nil && options.Superseded != nil && options.Superseded()
		return verdict
	}
	ctx, span := tracer.Start(ctx, "apply", trace.WithAttributes(attribute.Int("changes", len(allowed.Changes))))
	since, inForce := writer.Head().FullyChecked, r.recordedPolicy
	result, err := writer.Apply(ctx, allowed, applying)
	if err == nil {
		err = useApprovals(ctx, writer, judged)
	}
	if err == nil && inForce != r.recordedPolicy && len(judged.Rules) > 0 {
		err = writer.RecordRules(ctx, options.By, r.History.originOfPolicy(since, judged), judged.Rules)
	}
	if err == nil {
		err = r.orders().spread(ctx, createdIn(result))
	}
	if err == nil && !options.Request.Partial {
		unused := allowed.Unused
		unused.Templates = slices.Concat(unused.Templates, result.LeftTemplates())
		err = writer.Collect(ctx, r.Owner(), judged.Desired, unused)
	}
	endSpan(span, err)
	return result, err
}

// applyOptions has what every apply needs that may stop or start a task. Request is zero for events.
func (r *Reconciler) applyOptions(by string, request Request) apply.Options {
	return apply.Options{By: by, EgressLag: r.EgressLag, BeforeSuspend: r.beforeSuspend, Limits: limits{r.orders(), request}}
}

// createdIn lists the atespaces that have new tasks, and so must have the standing orders.
func createdIn(result *apply.Result) []string {
	var created []manifest.Key
	for _, outcome := range result.Outcomes {
		if outcome.Err == nil && outcome.Has(lifecycle.OpCreate) {
			created = append(created, outcome.Key)
		}
	}
	return atespacesOf(created)
}

var tracer = otel.Tracer("github.com/axsync/axsync/sync")

func endSpan(span trace.Span, err error) {
	if err != nil {
		span.SetStatus(codes.Error, err.Error())
	}
	span.End()
}

const leaseRetry = 50 * time.Millisecond

// Lock says who wants a fleet's lease, and for how long they will wait.
type Lock struct {
	Holder  string
	Timeout time.Duration
	// Waiting is called once if another holder has the lease.
	Waiting func(*state.HeldError)
}

// Locked calls write while holding the fleet's lease.
func (r *Reconciler) Locked(ctx context.Context, lock Lock, write func(*apply.Applier) error) error {
	lease, err := r.acquire(ctx, lock)
	if err != nil {
		return err
	}
	defer func() {
		bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		// A lease that cannot be released expires.
		_ = lease.Release(bounded)
	}()
	head, err := r.State.Head(ctx, r.Owner())
	if err != nil {
		return err
	}
	return write(apply.New(r.Substrate, lease, head))
}

func (r *Reconciler) acquire(ctx context.Context, lock Lock) (state.Lease, error) {
	deadline := time.Now().Add(lock.Timeout)
	for first := true; ; first = false {
		lease, err := r.State.Acquire(ctx, r.Owner(), lock.Holder)
		held, isHeld := errors.AsType[*state.HeldError](err)
		if !isHeld {
			return lease, err
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("%w; gave up after %s", err, lock.Timeout)
		}
		if first && lock.Waiting != nil {
			lock.Waiting(held)
		}
		if err := parallel.Pause(ctx, leaseRetry); err != nil {
			return nil, err
		}
	}
}
