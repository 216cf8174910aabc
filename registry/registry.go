// Package registry answers a Workspace's queries for MCP servers and skills. An answer names
// exact versions, so that a plan can show it and pin it.
package registry

import (
	"context"
	"fmt"
	"net/url"
	"time"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/launch"
)

const (
	// MaxMatches is the most servers or skills that one query may choose.
	MaxMatches = 100

	timeLimit = 2 * time.Minute
)

var errTooMany = fmt.Errorf("more than %d entries match; narrow the query", MaxMatches)

// Resolve asks the query's registry. The answer is sorted, and may be empty.
func Resolve(ctx context.Context, query launch.Query) (launch.Resolution, error) {
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	answer := launch.Resolution{Query: query}
	address, err := url.Parse(query.URL)
	switch {
	case err != nil || address.Host == "":
		return answer, fmt.Errorf("registry %q has no valid URL", query.Provider)
	case query.Skills:
		answer.Commit, answer.SkillDirs, err = findSkills(ctx, query.Registry)
	default:
		answer.Servers, err = findServers(ctx, address, parseFilter(query.Query))
	}
	if err == nil {
		return answer, nil
	}
	password, _ := address.User.Password()
	return launch.Resolution{}, fmt.Errorf("registry %q at %s: %w", query.Provider, address.Host, display.MaskError(err, display.LoginSecrets(address.User.Username(), password)...))
}
