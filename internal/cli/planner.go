package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/sync"
)

// planner is a valid fleet on disk, joined to its target.
type planner struct {
	*sync.Reconciler
	connection *connection
	fleet      *localFleet
	// repository is nil outside Git.
	repository *source.Repository
	prefix     string
	flags      planFlags
}

// planFlags change what a plan decides.
type planFlags struct{ refreshImages, allowPrune, retry bool }

func (a *app) openPlanner(ctx context.Context, path string, flags planFlags) (*planner, error) {
	if err := a.target.check(); err != nil {
		return nil, err
	}
	fleet, err := a.loadFleet(path)
	if err != nil {
		return nil, err
	}
	identity, err := a.fleet.identify(fleet.Fleet.Settings, a.target.nameFrom(fleet.directory))
	if err != nil {
		return nil, err
	}
	if fleet.IsNarrowed() && len(fleet.Request().Keys) == 0 {
		return nil, fmt.Errorf("%s holds no object of this fleet: it has no AX manifest, or `exclude` or the environment leaves it out", path)
	}
	p := &planner{fleet: fleet, flags: flags}
	if p.connection, err = a.connect(ctx); err != nil {
		return nil, err
	}
	p.Reconciler = &sync.Reconciler{Target: p.connection.Target, Identity: identity}
	if p.repository, p.prefix, err = repositoryAround(fleet.directory); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (p *planner) close() {
	p.connection.close()
	if p.repository != nil {
		_ = p.repository.Close()
	}
}

func (p *planner) plan(ctx context.Context) (*plan.Plan, error) {
	request := p.fleet.Request()
	head, err := p.State.Head(ctx, p.Owner())
	if err != nil {
		return nil, err
	}
	byTrailer, err := sync.TrailerAllowsPrune(p.repository, head.Settled, p.fleet.Commit)
	if err != nil {
		return nil, err
	}
	request.RefreshImages, request.AllowPrune = p.flags.refreshImages, p.flags.allowPrune || byTrailer && p.isCommitted()
	request.Retry, request.AllOrNothing = p.flags.retry, true
	return p.Plan(ctx, request)
}

// checkSignature lets files on disk pass for their commit only if they mean the same.
func (p *planner) checkSignature(head state.Head) error {
	err := p.CheckSignature(head, p.fleet.Loaded, nil)
	if errors.Is(err, sync.ErrNotACommit) && p.isCommitted() {
		err = p.CheckSignature(head, p.fleet.Loaded, p.repository)
	}
	if err != nil {
		return refuse("nothing was applied: %w", err)
	}
	return nil
}

// isCommitted reports whether the files on disk mean what HEAD does.
func (p *planner) isCommitted() bool {
	if p.repository == nil || p.fleet.LoneFile {
		return false
	}
	revision, err := p.repository.At(p.fleet.Commit)
	if err != nil {
		return false
	}
	desired := sync.Desired{Path: p.prefix, Options: p.fleet.desired.Options}
	committed, err := desired.Load(revision)
	if err != nil || len(committed.Errors) > 0 {
		return false
	}
	signed, onDisk := committed.Fleet.Settings, p.fleet.Fleet.Settings
	samePolicy := signed.Policy.Digest == onDisk.Policy.Digest
	signed.Policy = onDisk.Policy
	return samePolicy && signed == onDisk && committed.Fleet.SameTasks(p.fleet.Fleet)
}
