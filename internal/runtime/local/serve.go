package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/charmbracelet/log"

	"github.com/axsync/axsync/internal/runtime/control"
	"github.com/axsync/axsync/internal/runtime/driver"
	"github.com/axsync/axsync/internal/runtime/gateway"
	"github.com/axsync/axsync/internal/runtime/ledger"
	"github.com/axsync/axsync/internal/runtime/router"
	"github.com/axsync/axsync/internal/runtime/store"
)

// The values of Options.Sandbox.
const (
	Namespaces = "namespaces"
	Simulated  = "simulated"
)

// ErrAlreadyServed is Serve's error when another runtime has the home.
var ErrAlreadyServed = errors.New("another runtime serves this home")

// Options are a runtime's settings.
type Options struct {
	// Sandbox is Namespaces, Simulated, or empty for what the home last used, else Namespaces.
	Sandbox string
	// Each of Settings that has a value replaces the one that the home remembers.
	Settings gateway.Settings
	// Version is that of this program.
	Version string
	// Paused brings no task back before Unpause.
	Paused bool
	// Cluster is nil, except in tests.
	Cluster *Cluster
}

func (o Options) check() error {
	if o.Sandbox != "" && o.Sandbox != Namespaces && o.Sandbox != Simulated {
		return fmt.Errorf("there is no sandbox %q: choose %s or %s", o.Sandbox, Namespaces, Simulated)
	}
	return o.Settings.Check()
}

// Serve runs the runtime until ctx ends or Down is called. It then stops every task, and
// the next Serve brings those back.
func Serve(ctx context.Context, home Home, options Options, logger *log.Logger) (err error) {
	if err := cmp.Or(options.check(), home.prepare()); err != nil {
		return err
	}
	release, err := home.claim()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, release()) }()
	db, server, err := home.loadRecords(logger)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	book, err := ledger.Open(home.path("ledger"), logger)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, book.Close()) }()
	way, err := home.openGateway(db, book, options.Settings, logger)
	if err != nil {
		return err
	}
	defer way.Close()
	var sandboxes driver.Driver
	options.Sandbox, sandboxes, err = home.openDriver(db, way.Gateway, options, len(server.CountActors()) > 0, logger)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, sandboxes.Close()) }()
	return home.serve(ctx, server, way, options, sandboxes, logger)
}

// claim waits briefly, since a command that only looks holds the lock for a moment.
func (h Home) claim() (release func() error, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	lock := h.runtimeLock()
	if _, err = lock.TryLockContext(ctx, pollInterval); errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%s: %w; `axsync local down` stops it", h, ErrAlreadyServed)
	}
	return lock.Close, err
}

func (h Home) openDriver(db *store.Store, way *gateway.Gateway, options Options, hasActors bool, logger *log.Logger) (string, driver.Driver, error) {
	const setting = "sandbox"
	last, err := db.Setting(setting)
	if err != nil {
		return "", nil, err
	}
	kind := cmp.Or(options.Sandbox, last, Namespaces)
	if hasActors && kind != last {
		return "", nil, fmt.Errorf("%s holds tasks of the %s sandbox: keep --sandbox %s, or set %s to another directory for %s",
			h, last, last, homeVariable, kind)
	}
	sandboxes := driver.Simulated()
	if kind == Namespaces {
		if sandboxes, err = driver.Namespaces(string(h), way, logger); err != nil {
			return "", nil, err
		}
	}
	if err := db.SetSetting(setting, kind); err != nil {
		return "", nil, errors.Join(err, sandboxes.Close())
	}
	return kind, sandboxes, nil
}

func (h Home) serve(ctx context.Context, server *control.Server, way *keptGateway, options Options, sandboxes driver.Driver, logger *log.Logger) error {
	ctx, down := context.WithCancel(ctx)
	defer down()
	var routerTimeout time.Duration
	if options.Cluster != nil {
		server.BehaveLikeCluster()
		sandboxes, routerTimeout = driver.LikeCluster(sandboxes, options.Cluster.PolicyLag), options.Cluster.RouterTimeout
	}
	server.Start(ctx, options.Sandbox, sandboxes)
	if !options.Paused {
		server.Unpause()
	}
	api, routes, admin := server.GRPC(way.Ledger), router.New(server.Wake, routerTimeout), newAdmin(server, way, options, down)
	defer routes.Close()
	defer api.Stop()
	defer server.Stop()
	defer admin.Close()

	// The admin socket comes last, so whoever it answers finds the others ready.
	endpoints := []struct {
		path  string
		serve func(net.Listener) error
	}{{h.ControlSocket(), api.Serve}, {h.RouterSocket(), routes.Serve}, {h.adminSocket(), admin.Serve}}
	failed := make(chan error, len(endpoints))
	for _, endpoint := range endpoints {
		listener, err := h.listen(endpoint.path)
		if err != nil {
			return fmt.Errorf("listening on %s: %w", endpoint.path, err)
		}
		defer os.Remove(endpoint.path)
		go func() { failed <- endpoint.serve(listener) }()
	}
	logger.Info("the embedded runtime is serving", "home", h, "sandbox", options.Sandbox)
	for trim := time.Tick(logCheckInterval); ; {
		select {
		case <-trim:
			way.publishKeys()
			if err := h.trimLog(); err != nil {
				logger.Warn("could not trim the log", "err", err)
			}
		case err := <-failed:
			return err
		case <-ctx.Done():
			logger.Info("suspending the tasks and stopping the embedded runtime")
			return nil
		}
	}
}
