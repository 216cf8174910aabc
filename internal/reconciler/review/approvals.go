package review

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/axsync/axsync/internal/reconciler/github"
	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/sync"
)

// Reviews finds approvals on GitHub. Every commit that touched the deferred objects' files must
// be the merge of an approved pull request, or a harmless one could vouch for another's change.
func Reviews(client *github.Client, repository func() *source.Repository) sync.Reviews {
	return func(ctx context.Context, review sync.Review) (string, error) {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		files := make([]string, len(review.Files))
		for i, file := range review.Files {
			files[i] = path.Join(review.Root, file)
		}
		commits, known, err := repository().Touching(review.Since, review.Tip, files)
		if !known {
			return "", err
		}
		var credits []string
		for _, commit := range commits {
			credit, err := approversOf(ctx, client, commit, review.Approvers)
			if credit == "" {
				return "", err
			}
			credits = append(credits, credit)
		}
		return strings.Join(credits, "; "), nil
	}
}

// approversOf returns "" unless someone from each list approved the commit's pull request.
func approversOf(ctx context.Context, client *github.Client, commit string, lists [][]string) (string, error) {
	pull, err := client.MergedAs(ctx, commit)
	if pull == nil {
		return "", err
	}
	var all []string
	for _, approvers := range lists {
		names, err := client.Approvals(ctx, *pull, approvers)
		if len(names) == 0 {
			return "", err
		}
		all = append(all, names...)
	}
	slices.Sort(all)
	return fmt.Sprintf("%s in pull request %d", strings.Join(slices.Compact(all), ", "), pull.Number), nil
}
