package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/axsync/axsync/sync"
)

// checkout is a fleet on disk, joined to its target.
type checkout struct {
	*sync.Once
	connection *connection
	fleet      *localFleet
}

// planFlags change what a plan decides.
type planFlags struct{ refreshImages, allowPrune, retry bool }

// openCheckout takes a fleet that read has given, valid or not.
func (a *app) openCheckout(ctx context.Context, path string, read func(string) (*localFleet, error), flags planFlags) (*checkout, error) {
	if err := a.target.check(); err != nil {
		return nil, err
	}
	fleet, err := read(path)
	if err != nil {
		return nil, err
	}
	settings, isNamed := fleet.Settings()
	if !isNamed && a.fleet.name == "" {
		return nil, fleet.Invalid()
	}
	identity, err := a.fleet.identify(settings, a.target.nameFrom(fleet.directory))
	if err != nil {
		return nil, cmp.Or(fleet.Invalid(), err)
	}
	if fleet.Invalid() == nil && fleet.IsNarrowed() && len(fleet.Request().Keys) == 0 {
		return nil, fmt.Errorf("%s holds no object of this fleet: it has no AX manifest, or `exclude` or the environment leaves it out", path)
	}
	fleet.desired.Forget()
	c := &checkout{fleet: fleet}
	if c.connection, err = a.connect(ctx); err != nil {
		return nil, errors.Join(fleet.Invalid(), err)
	}
	history := sync.History{Path: filepath.ToSlash(fleet.Below), Options: fleet.desired.Options}
	if history.Repository, history.Prefix, err = repositoryAround(fleet.directory); err != nil {
		c.connection.close()
		return nil, err
	}
	c.Once = &sync.Once{
		Reconciler: &sync.Reconciler{Target: c.connection.Target, Identity: identity, History: history, Project: a.projectAt(fleet.directory)},
		Loaded:     fleet.Loaded, Wake: c.connection.wakeTasks, Warn: a.say,
		Request: sync.Request{RefreshImages: flags.refreshImages, AllowPrune: flags.allowPrune, Retry: flags.retry, Rules: fleet.baseRules},
	}
	if err := c.checkFound(ctx); err != nil {
		c.close()
		return nil, err
	}
	c.Reviews = a.fleet.reviews
	return c, nil
}

// checkFound lets a directory with nothing in it pass only as a fleet whose last manifest is gone.
func (c *checkout) checkFound(ctx context.Context) error {
	if len(c.fleet.Errors) > 0 || c.fleet.IsNarrowed() {
		return nil
	}
	notFound := c.fleet.CheckFound()
	if notFound == nil {
		return nil
	}
	if tasks, err := c.Tasks(ctx); err != nil || len(tasks) > 0 {
		return err
	}
	return notFound
}

func (c *checkout) close() {
	c.connection.close()
	if repository := c.History.Repository; repository != nil {
		_ = repository.Close()
	}
}
