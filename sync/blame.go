package sync

import (
	"context"
	"slices"
	"time"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
)

// pullsTimeout bounds the look-ups of pull requests for the history of one apply.
const pullsTimeout = time.Second

// share is the part of a step's change that one commit made.
type share struct {
	*landed
	reach egress.Change
	// onlyRevokes says that nobody has to have reviewed it, and reshapes that it is more than reach.
	onlyRevokes, reshapes bool
}

// blame splits a step's change among those who made it, newest first. Each grant and each
// revocation is the last commit's that made it. Rest is the reach that no commit explains,
// and isKnown says that commits explain all that could need an approval. Commit is the one
// that was planned; later ones can only have revoked.
func (h *History) blame(t *trail, step *plan.Step, commit string) (shares []share, rest egress.Change, isKnown bool) {
	change := step.Change
	rest = change.Egress.Change
	isPlain := change.Action == plan.Update && len(change.Fields) == 0
	isOnlyReach, isExplained := isPlain && (rest.Grants() || rest.Revokes()), false
	offer := func(by *landed, found edit, mayGrant, mayReshape bool) {
		next := share{landed: by}
		next.reach.Removed = claimEntries(&rest.Removed, found.reach.Removed, nil)
		next.reach.Strengthened = claim(&rest.Strengthened, found.reach.Strengthened)
		next.reach.CredentialsRemoved = claim(&rest.CredentialsRemoved, found.reach.CredentialsRemoved)
		if mayGrant {
			next.reach.Added = claimEntries(&rest.Added, found.reach.Added, found.reach.Weakened)
			next.reach.Weakened = claim(&rest.Weakened, next.reach.Added)
			next.reach.CredentialsAdded = claim(&rest.CredentialsAdded, found.reach.CredentialsAdded)
		}
		shapes := mayReshape && !isOnlyReach && (found.reshapes || !isExplained && !found.reach.Revokes() && !found.reach.Grants())
		isExplained = isExplained || shapes
		next.reshapes, next.onlyRevokes = shapes, !shapes && !next.reach.Grants()
		if !next.onlyRevokes || next.reach.Revokes() {
			shares = append(shares, next)
		}
	}
	if found, differs := h.uncommitted(step.Key); differs {
		offer(&landed{Origin: state.Origin{Uncommitted: true}}, found, true, true)
	}
	first, startsInside := t.places[step.Since]
	if !startsInside {
		first = -1
	}
	last, endsInside := t.places[commit]
	for _, i := range slices.Backward(t.editors[step.Key]) {
		isPlanned := endsInside && i <= last
		offer(t.commits[i], t.commits[i].edits[step.Key], isPlanned, isPlanned && i > first)
	}
	return shares, rest, !rest.Grants() && (isOnlyReach || isExplained && (t.isWhole || startsInside))
}

// claimEntries is claim, and also takes the rights that are part of an offered entry, since a later
// commit may have narrowed that. A weaker protocol alone gives no right.
func claimEntries(wanted *[]string, offered, weakened []string) (taken []string) {
	taken = claim(wanted, offered)
	if len(*wanted) == 0 {
		return taken
	}
	var wider []egress.Entry
	for _, entry := range offered {
		if !slices.Contains(weakened, entry) {
			wider = append(wider, egress.ParseEntry(entry))
		}
	}
	var parts []string
	for _, entry := range *wanted {
		part := egress.ParseEntry(entry)
		if part.Right.Kind != egress.Reach && slices.ContainsFunc(wider, func(one egress.Entry) bool { return one.Includes(part) }) {
			parts = append(parts, entry)
		}
	}
	if parts == nil {
		return taken
	}
	return slices.Concat(taken, claim(wanted, parts))
}

// claim moves what is offered out of wanted.
func claim[T comparable](wanted *[]T, offered []T) (taken []T) {
	if slices.Equal(*wanted, offered) {
		taken, *wanted = *wanted, nil
		return taken
	}
	isOffered := make(map[T]bool, len(offered))
	for _, item := range offered {
		isOffered[item] = true
	}
	var left []T
	for _, item := range *wanted {
		if isOffered[item] {
			taken = append(taken, item)
		} else {
			left = append(left, item)
		}
	}
	*wanted = left
	return taken
}

// authorsOf gives the addresses of those who made each change. An empty one stands for a part whose author is unknown.
func (h *History) authorsOf(since string, p *plan.Plan) map[manifest.Key][]string {
	t, authors := h.trailSince(since), map[manifest.Key][]string{}
	for _, step := range p.Steps {
		if step.Change == nil || step.Change.Cause != plan.Git {
			continue
		}
		shares, _, isKnown := h.blame(t, step, p.Commit)
		for _, one := range shares {
			isKnown = isKnown && !one.Uncommitted
			if !one.onlyRevokes {
				authors[step.Key] = append(authors[step.Key], one.emails...)
			}
		}
		if !isKnown {
			authors[step.Key] = append(authors[step.Key], "")
		}
	}
	return authors
}

// reviewOf finds the commits whose pull requests can give an approval. There are none if a
// part of the change comes from elsewhere.
func (h *History) reviewOf(since string, p *plan.Plan, approval *plan.Approval, inForce string) Review {
	t, review := h.trailSince(since), Review{Approval: approval.Approval}
	needed := map[*landed]bool{}
	for _, step := range approval.Steps {
		shares, _, isKnown := h.blame(t, step, p.Commit)
		for _, one := range shares {
			isKnown, needed[one.landed] = isKnown && !one.Uncommitted, needed[one.landed] || !one.onlyRevokes
		}
		if !isKnown {
			return review
		}
	}
	if len(approval.Steps) == 0 && !t.addPolicyEdits(needed, inForce) {
		return review
	}
	for _, commit := range t.commits {
		review.Line = append(review.Line, commit.Commit)
		if needed[commit] {
			review.Commits = append(review.Commits, commit.Commit)
		}
	}
	return review
}

// addPolicyEdits adds the commits that lead away from the policy in force, and reports whether those are all.
func (t *trail) addPolicyEdits(needed map[*landed]bool, inForce string) bool {
	for _, commit := range slices.Backward(t.commits) {
		if commit.policyBefore == commit.policyAfter {
			continue
		}
		needed[commit] = true
		if commit.policyBefore == inForce {
			return true
		}
	}
	return t.isWhole
}

// trace says where the changes of an apply come from, for its history. It reads nothing until it is asked.
func (r *Reconciler) trace(ctx context.Context, since string, judged *plan.Plan) func(*plan.Step) []apply.Share {
	approvedBy := map[manifest.Key]string{}
	for _, approval := range judged.Approvals {
		for _, step := range approval.Steps {
			if approval.Used {
				approvedBy[step.Key] = approval.By
			}
		}
	}
	pulls := pullFinder{reviews: r.Reviews, left: pullsTimeout, asked: map[*landed]bool{}}
	return func(step *plan.Step) (traced []apply.Share) {
		t := r.History.trailSince(since)
		shares, rest, _ := r.History.blame(t, step, judged.Commit)
		for _, one := range shares {
			pulls.find(ctx, t, one.landed)
			next := apply.Share{Origin: one.Origin, Order: len(t.commits), Reach: one.reach, Reshapes: one.reshapes}
			if !one.Uncommitted {
				next.Order = t.places[one.Commit]
			}
			if !one.onlyRevokes {
				next.ApprovedBy = approvedBy[step.Key]
			}
			traced = append(traced, next)
		}
		if len(traced) == 0 || rest.Grants() || rest.Revokes() {
			traced = append(traced, apply.Share{Order: -1, Reach: rest, ApprovedBy: approvedBy[step.Key]})
		}
		return traced
	}
}

// pullFinder asks which pull request brought a commit, for as long as its time lasts.
type pullFinder struct {
	reviews Reviews
	left    time.Duration
	asked   map[*landed]bool
}

func (f *pullFinder) find(ctx context.Context, t *trail, commit *landed) {
	if f.reviews == nil || commit.Uncommitted || f.asked[commit] || f.left <= 0 {
		return
	}
	var line []string
	for _, later := range t.commits[t.places[commit.Commit]:] {
		line = append(line, later.Commit)
	}
	began := time.Now()
	bounded, cancel := context.WithTimeout(ctx, f.left)
	defer cancel()
	// Without an answer, the commit's subject may still name it.
	if number, err := f.reviews.PullOf(bounded, line); err == nil && number != 0 {
		commit.Pull = number
	}
	f.asked[commit], f.left = true, f.left-time.Since(began)
}

// originOfPolicy is the commit that gave a plan its policy.
func (h *History) originOfPolicy(since string, p *plan.Plan) state.Origin {
	digest := p.Settings.Policy.Digest
	t := h.trailSince(since)
	if h.files != nil && h.Repository != nil && h.tip != "" && policyDigestOf(h.loadTip()) != digest {
		return state.Origin{Uncommitted: true}
	}
	for _, commit := range slices.Backward(t.commits) {
		if commit.policyAfter == digest && commit.policyBefore != digest {
			return commit.Origin
		}
	}
	return state.Origin{Commit: p.Commit}
}
