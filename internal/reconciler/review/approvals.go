package review

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/axsync/axsync/internal/reconciler/github"
	"github.com/axsync/axsync/sync"
)

// Reviews finds approvals on GitHub.
type Reviews struct{ Client *github.Client }

// Approvers wants every commit that made the change to come from an approved pull request, or
// a harmless one could vouch for another's change.
func (r Reviews) Approvers(ctx context.Context, review sync.Review) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var credits []string
	for _, commit := range review.Commits {
		pull, err := r.Client.BroughtBy(ctx, review.Line[slices.Index(review.Line, commit):])
		if pull == nil {
			return "", err
		}
		names, err := r.Client.ApprovedByAll(ctx, *pull, review.Approvers)
		if names == nil {
			return "", err
		}
		credits = append(credits, fmt.Sprintf("%s in pull request %d", strings.Join(names, ", "), pull.Number))
	}
	return strings.Join(slices.Compact(credits), "; "), nil
}

// PullOf is as for sync.Reviews.
func (r Reviews) PullOf(ctx context.Context, line []string) (int, error) {
	pull, err := r.Client.BroughtBy(ctx, line)
	if pull == nil {
		return 0, err
	}
	return pull.Number, nil
}
