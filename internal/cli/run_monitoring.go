package cli

import (
	"cmp"
	"context"
	"net"
	"os"

	"github.com/charmbracelet/log"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"

	"github.com/axsync/axsync/internal/reconciler/review"
	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/internal/reconciler/telemetry"
	"github.com/axsync/axsync/internal/reconciler/web"
	"github.com/axsync/axsync/internal/reconciler/web/page"
	"github.com/axsync/axsync/internal/reconciler/web/view"
	"github.com/axsync/axsync/internal/runtime/local"
	"github.com/axsync/axsync/sync"
)

// monitoring is a loop's traces and, with --listen, its metrics and its page.
type monitoring struct {
	page   page.Config
	traces trace.TracerProvider
	flush  func()
}

// openMonitoring finds a wrong setting before anything is started. Listener may be nil.
func openMonitoring(ctx context.Context, options runOptions, listener net.Listener, logger *log.Logger) (m monitoring, err error) {
	m.page.Repository, m.page.PublicURL = options.github.webAddress(), options.publicURL
	if listener != nil {
		m.page.Listening, m.page.Token = listener.Addr(), os.Getenv("AXSYNC_WEB_TOKEN")
		m.page.HasWebhook = os.Getenv("AXSYNC_WEBHOOK_SECRET") != ""
	}
	if err := m.page.Check(); err != nil {
		return m, err
	}
	m.traces, m.flush, err = telemetry.OpenTraces(ctx, version(), logger)
	return m, err
}

// noteSandbox lets the page say that nothing runs. Home is empty for a cluster.
func (m *monitoring) noteSandbox(ctx context.Context, home local.Home) {
	if home != "" {
		status, _ := local.Inspect(ctx, home)
		m.page.Simulated = status.Sandbox == local.Simulated
	}
}

func (m monitoring) links() review.Links {
	if m.page.PublicURL == "" {
		return nil
	}
	return m.page.Access
}

// attach comes after the loop's other listeners are set. Server and reviews may be nil.
func (m monitoring) attach(loop *sync.Loop, server *web.Server, reviews *review.Service) {
	if server == nil {
		otel.SetTracerProvider(m.traces)
		return
	}
	fleet := view.New(loop.Target, loop.Identify)
	metrics := telemetry.NewMetrics(version(), fleet.Fleet)
	otel.SetTracerProvider(metrics.Timing(m.traces))
	loop.Loaded = tellEach(loop.Loaded, fleet.Loaded, metrics.Loaded)
	loop.Report = tellEach(fleet.Report, metrics.Report, loop.Report)
	loop.Leading = tellEach(loop.Leading, fleet.Leading, metrics.Leading)
	loop.Outages = tellEach(loop.Outages, fleet.Outages, metrics.Outages)
	loop.Progress, loop.Revoked = fleet.Progress, metrics.Revoked

	m.page.View, m.page.Commits = fleet, loop.Repository
	_, m.page.Watches = loop.Source.(*source.Dir)
	if reviews != nil {
		m.page.Pulls = reviews.Open
	}
	server.Handle("GET /metrics", metrics.Handler())
	server.Handle("GET /", page.New(m.page))
	if why := m.page.WhyOff(); why != "" {
		loop.Log.Info("the web page is off: " + why)
	} else {
		loop.Log.Info("the web page is on", "url", cmp.Or(m.page.PublicURL, "http://"+m.page.Listening.String()+"/"))
	}
}

func tellEach[T any](listeners ...func(T)) func(T) {
	return func(news T) {
		for _, listener := range listeners {
			if listener != nil {
				listener(news)
			}
		}
	}
}
