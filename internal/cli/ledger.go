package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/sync"
)

// ledgerScope is every task that the runtime has known, unless the command line names some.
func (a *app) ledgerScope(ctx context.Context, target sync.Target, args []string, since string) (scope substrate.Scope, err error) {
	if since != "" {
		if scope.Since, err = parseSince(since); err != nil {
			return scope, err
		}
	}
	if a.fleet.atespace != "" && len(args) == 0 {
		scope.Atespaces = []string{a.fleet.atespace}
	}
	if len(args) > 0 {
		task, err := a.ledgerTask(ctx, target, args)
		scope.Tasks = []manifest.Key{task}
		return scope, err
	}
	if len(a.labels) == 0 && a.fleet.name == "" && a.fleet.env == "" {
		return scope, nil
	}
	found, err := a.findAll(ctx, target.State, manifest.KindTask)
	for _, task := range found {
		scope.Tasks = append(scope.Tasks, task.Key)
	}
	if err == nil && len(found) == 0 {
		err = errors.New("no recorded task fits -l, --fleet and --env; leave them out to see deleted tasks too")
	}
	return scope, err
}

// ledgerTask takes ATESPACE/NAME as it stands, so that it may name a task which was deleted.
func (a *app) ledgerTask(ctx context.Context, target sync.Target, args []string) (manifest.Key, error) {
	name, err := a.taskArgument(args)
	if err != nil {
		return manifest.Key{}, err
	}
	if key := a.keyOf(manifest.KindTask, name); strings.Contains(name, "/") && egress.IsLabel(key.Atespace) && egress.IsLabel(key.Name) {
		return key, nil
	}
	found, err := a.find(ctx, target.State, manifest.KindTask, name)
	if err != nil {
		return manifest.Key{}, fmt.Errorf("%w; name a deleted task as ATESPACE/NAME", err)
	}
	return found.Key, nil
}

const sinceUsage = "an age such as 7d or 90m, a date, or RFC 3339"
