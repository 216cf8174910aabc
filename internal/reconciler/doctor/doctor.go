// Package doctor checks what axsync depends on, and says how to fix what it finds.
package doctor

import (
	"cmp"
	"context"
	"fmt"

	"github.com/axsync/axsync/internal/reconciler/github"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// Status says how much a finding matters.
type Status string

// Only a Failure keeps axsync from working safely.
const (
	OK      Status = "ok"
	Warning Status = "warning"
	Failure Status = "failure"
)

// Finding is the result of one check.
type Finding struct {
	Check   string `json:"check"`
	Status  Status `json:"status"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
}

// Report gathers findings in the order of the checks.
type Report struct {
	Findings []Finding `json:"findings"`
}

// Count is the number of findings with a status.
func (r *Report) Count(status Status) (count int) {
	for _, finding := range r.Findings {
		if finding.Status == status {
			count++
		}
	}
	return count
}

// Pass adds good news.
func (r *Report) Pass(check, format string, values ...any) {
	r.Findings = append(r.Findings, Finding{Check: check, Status: OK, Message: fmt.Sprintf(format, values...)})
}

// Warn adds something that axsync can work without.
func (r *Report) Warn(check, message, fix string) {
	r.Findings = append(r.Findings, Finding{check, Warning, message, fix})
}

// Fail adds an error, with its own fix if it has one.
func (r *Report) Fail(check string, err error, fix string) {
	cause, advice := substrate.Advice(err)
	r.Findings = append(r.Findings, Finding{check, Failure, cause, cmp.Or(advice, github.Fix(err), fix)})
}

// Check adds an error that ends with its own fix, or else the good news, and reports which.
func (r *Report) Check(check string, err error, good string) (passed bool) {
	if err != nil {
		r.Fail(check, err, "")
	} else {
		r.Pass(check, "%s", good)
	}
	return err == nil
}

// GitHub only reads, since a status or a comment could not be taken back.
func (r *Report) GitHub(ctx context.Context, client *github.Client, branch string) {
	if _, err := client.OpenPulls(ctx, branch); err != nil {
		r.Fail("github", err, "check --github-api, and that this machine can reach it")
		return
	}
	r.Pass("github", "the credentials can read the repository's pull requests; writing was not tried")
}

// Redis checks that the state can be read and written, and that it will be kept.
func (r *Report) Redis(ctx context.Context, server state.Redis) {
	if err := takeLease(ctx, server); err != nil {
		r.Fail("redis", err, "check --redis, its password and CA, and that its user has the ACL in docs/operations.md")
		return
	}
	r.Pass("redis", "a lease was taken and given back")
	masters, err := server.Masters(ctx)
	if err != nil {
		r.Warn("redis", "its persistence and eviction policy are unknown: "+err.Error(), "give its user +info")
	}
	for _, master := range masters {
		r.redisMaster(master)
	}
}

func takeLease(ctx context.Context, server state.Redis) error {
	store, err := server.Open(ctx)
	if err != nil {
		return err
	}
	defer store.Close()
	lease, err := store.Acquire(ctx, state.Owner(substrate.UnusedKey("").Name), "doctor")
	if err != nil {
		return err
	}
	return lease.Release(ctx)
}

func (r *Report) redisMaster(master state.RedisMaster) {
	switch {
	case master.AppendFailed:
		r.Fail("redis-persistence", fmt.Errorf("%s cannot write its append-only file", master.Address), "free or grow its disk")
	case master.AppendOnly:
		r.Pass("redis-persistence", "%s has an append-only file", master.Address)
	default:
		r.Warn("redis-persistence", master.Address+" has no append-only file, so a restart loses history and freezes", "set `appendonly yes` in its configuration")
	}
	const fix = "set `maxmemory-policy noeviction` in its configuration"
	switch {
	case master.EvictionPolicy == "noeviction":
		r.Pass("redis-eviction", "%s evicts nothing", master.Address)
	case master.HasMemoryLimit:
		r.Fail("redis-eviction", fmt.Errorf("%s drops keys when it is full (%s)", master.Address, master.EvictionPolicy), fix)
	default:
		r.Warn("redis-eviction", fmt.Sprintf("%s will drop keys once it has a memory limit (%s)", master.Address, master.EvictionPolicy), fix)
	}
}
