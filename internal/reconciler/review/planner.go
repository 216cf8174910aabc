package review

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/axsync/axsync/internal/reconciler/github"
	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/sync"
)

// planner plans pull requests. It shares nothing with the loop but the target, which it only
// reads: even its copy of the repository is its own, so no pull request can harm the loop's.
type planner struct {
	config         *Config
	git            *source.Git
	trusted, forks comparer
}

// base is what pull requests are planned against.
type base struct {
	// tip is what they merge into. While it is not valid, good is an earlier commit.
	tip, good string
	// queueRef is set if the head is a commit of the merge queue, which has tip among its parents.
	queueRef string
}

// reset frees the parsed fleets.
func (p *planner) reset() {
	p.trusted = comparer{path: p.config.Path, options: p.config.Options}
	p.forks = comparer{path: p.config.Path, options: withoutSecrets(p.config.Options)}
	p.forks.options.Allowance = &manifest.Allowance{}
}

func (p *planner) close() {
	if p.git != nil {
		_ = p.git.Close() // Nothing that matters was written.
	}
}

func (p *planner) fetch(ctx context.Context, at base, pull github.Pull) (err error) {
	if p.git == nil {
		if p.git, err = source.OpenGit(p.config.Git); err != nil {
			return err
		}
	}
	if _, err := p.git.Repository().At(at.tip); err != nil || p.git.Tip() == "" || p.git.IsDamaged() {
		if _, _, err := p.git.Poll(ctx); err != nil {
			return err
		}
	}
	if at.queueRef != "" {
		return p.git.FetchRef(ctx, at.queueRef, pull.Head.Commit)
	}
	return p.git.FetchPull(ctx, pull.Number, pull.Head.Commit)
}

// plan returns an error only for what may pass, such as an outage.
func (p *planner) plan(ctx context.Context, identity plan.Identity, at base, pull github.Pull) (report.Review, error) {
	review := report.Review{Identity: identity, Commit: pull.Head.Commit}
	compared, conflicts, err := p.merge(ctx, at, pull)
	for _, lasting := range []error{source.ErrPullTooLarge, source.ErrOverBudget, source.ErrUnrelated, errNoFleet, errLargeFork, errExpandingFork} {
		if errors.Is(err, lasting) {
			review.Failure = lasting.Error()
			return review, nil
		}
	}
	if err != nil {
		return review, err
	}
	review.Root = compared.Root
	// A conflict in a file that means nothing to the fleet is not ours to report.
	if len(conflicts) > 0 && (len(compared.Errors)+len(compared.keys) > 0 || compared.settingsChange()) {
		review.Conflicts = conflicts
		return review, nil
	}
	review.Errors = compared.Errors
	if len(review.Errors) > 0 {
		return review, nil
	}
	if renamed, err := p.config.Identify(compared.Fleet.Settings); err != nil || renamed != identity {
		review.Failure = Renamed(identity)
		return review, nil //nolint:nilerr // a fleet that loses its name is renamed too
	}
	if compared.baseIsValid {
		review.SettingsChanges = SettingsChanges(compared.base.Settings, compared.Fleet.Settings)
	}
	review.RulesChange = RulesChange(compared.base.Settings, compared.Fleet.Settings)
	if review.RulesChange {
		if review.Errors, err = vetRules(ctx, identity, compared, pull.IsFork()); err != nil {
			review.Failure = err.Error()
			return review, nil //nolint:nilerr // that is the verdict
		} else if len(review.Errors) > 0 {
			return review, nil
		}
		// Nor may a fork choose the approvers whom our token looks up.
		review.OwnRulesSkipped = pull.IsFork()
		if pull.IsFork() {
			compared = compared.underBasePolicy()
		}
	}
	review.Plan, err = p.planChange(ctx, identity, at, pull, compared)
	return review, err
}

// vetRules finds errors in a pull request's own rules, and makes sure that a plan can afford
// them. A fork's are never run.
func vetRules(ctx context.Context, identity plan.Identity, compared comparison, isFork bool) ([]manifest.Diagnostic, error) {
	ctx, cancel := context.WithTimeout(ctx, rulesTimeout)
	defer cancel()
	compiled, problems, err := compileNew(ctx, policyOf(compared.base.Settings), policyOf(compared.Fleet.Settings))
	if isFork || len(compiled) == 0 || len(problems) > 0 {
		return problems, err
	}
	changes := sync.PlanOffline(identity, compared.base, compared.underBasePolicy().request()).Changes
	return nil, try(ctx, compiled, compared.Fleet, changes)
}

// Renamed is why a pull request that changes the fleet's name has no plan.
func Renamed(identity plan.Identity) string {
	return fmt.Sprintf("it changes the name of fleet %s, whose tasks would have no owner", identity.Fleet)
}

var errNoFleet = errors.New("it leaves no readable fleet at the path that axsync follows")

func (p *planner) merge(ctx context.Context, at base, pull github.Pull) (comparison, []string, error) {
	if err := p.fetch(ctx, at, pull); err != nil {
		return comparison{}, nil, err
	}
	merged, conflicts, err := p.git.Repository().Merge(at.tip, pull.Head.Commit)
	if err != nil {
		return comparison{}, nil, err
	}
	// With no good commit, or none that is still in the history, the tip is all there is.
	good, err := p.git.Repository().At(at.good)
	if err != nil {
		if good, err = p.git.Repository().At(at.tip); err != nil {
			return comparison{}, nil, err
		}
	}
	comparer := &p.forks
	if !pull.IsFork() {
		comparer, merged = &p.trusted, merged.Trusted(ctx)
	} else if editedBytes(good, merged, p.config.Path) > maxForkBytes {
		return comparison{}, nil, errLargeFork
	}
	compared, err := comparer.compare(good.Trusted(ctx), merged)
	if err != nil && !errors.Is(err, errExpandingFork) {
		err = errNoFleet
	}
	return compared, conflicts, err
}

func (p *planner) planChange(ctx context.Context, identity plan.Identity, at base, pull github.Pull, compared comparison) (*plan.Plan, error) {
	request := compared.request()
	byTrailer, err := sync.TrailerAllowsPrune(p.git.Repository(), at.tip, pull.Head.Commit)
	if err != nil {
		return nil, err
	}
	request.AllowPrune, request.Operator = p.config.AllowPrune || byTrailer, p.config.Target.Operator
	request.Authors = sync.AuthorsOf(p.git.Repository(), at.tip, pull.Head.Commit)
	if pull.IsFork() || request.Partial && len(request.Keys) == 0 {
		planned := sync.PlanOffline(identity, compared.base, request)
		if !pull.IsFork() {
			planned.Notes = nil
		}
		return planned, nil
	}
	request.Rules, request.IsProposal = []manifest.Settings{compared.base.Settings}, true
	// A Reconciler remembers the digests of images, which one pull request must not lend another.
	planned, err := (&sync.Reconciler{Target: p.config.Target, Identity: identity}).Plan(ctx, request)
	if err != nil {
		return nil, err
	}
	if !request.Partial {
		planned = withoutOthers(planned, compared.keys)
	}
	return p.config.Target.WithUse(ctx, planned), nil
}

// withoutOthers takes from a plan of the whole fleet the changes that are on the branch
// already and wait for an approval there. Keys are what the pull request changes.
func withoutOthers(planned *plan.Plan, keys []manifest.Key) *plan.Plan {
	isOwn := func(step *plan.Step) bool {
		_, found := slices.BinarySearchFunc(keys, step.Key, manifest.Key.Compare)
		return found
	}
	otherIDs, otherSteps := map[string]bool{}, map[*plan.Step]bool{}
	for _, approval := range planned.Approvals {
		if len(approval.Steps) > 0 && !slices.ContainsFunc(approval.Steps, isOwn) {
			otherIDs[approval.ID] = true
			for _, step := range approval.Steps {
				otherSteps[step] = true
			}
		}
	}
	own := planned.Select(func(step *plan.Step) bool { return !otherSteps[step] })
	own.Approvals = slices.DeleteFunc(slices.Clone(own.Approvals), func(approval *plan.Approval) bool { return otherIDs[approval.ID] })
	own.Violations = slices.DeleteFunc(slices.Clone(own.Violations), func(v plan.Violation) bool { return otherIDs[v.Approval] })
	return own
}
