package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	stdsync "sync"

	"github.com/axsync/axsync/internal/reconciler/github"
	"github.com/axsync/axsync/internal/reconciler/notify"
	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/internal/reconciler/review"
	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/internal/reconciler/web"
	"github.com/axsync/axsync/sync"
)

// reporting is all that runs beside a loop and tells others about it.
type reporting struct {
	// github, webhook and listener are nil unless they were asked for.
	github   *github.Client
	webhook  *notify.Webhook
	listener net.Listener

	// flags go into the commands that a status or a notification suggests.
	flags string

	monitoring monitoring
}

// openReporting finds a wrong setting before anything is started.
func openReporting(options runOptions) (r reporting, err error) {
	if options.github.repo != "" && options.git.URL == "" {
		return r, errors.New("--github-repo needs --repo: the files of a watched directory are no commit")
	}
	if r.github, err = options.github.client(); err != nil {
		return r, err
	}
	if r.webhook, err = notificationWebhook(); err != nil || options.listen == "" {
		return r, err
	}
	if r.listener, err = net.Listen("tcp", options.listen); err != nil {
		return r, fmt.Errorf("--listen: %w", err)
	}
	return r, nil
}

// start reports for a loop that is about to run, until stop is called.
func (r reporting) start(ctx context.Context, loop *sync.Loop, options runOptions) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var jobs stdsync.WaitGroup
	var listeners []func(sync.Report)
	var hints []func()
	var service *review.Service
	var server *web.Server
	var roleListeners []func(leading bool)
	git, isGit := loop.Source.(*source.Git)
	if isGit {
		hints = append(hints, git.Hint)
	}
	if r.github != nil {
		service = review.NewService(review.Config{
			Client: r.github, Followed: git, Git: options.git, Target: loop.Target, Path: loop.Desired.Path, Options: loop.Desired.Options,
			Identify: loop.Identify, AllowPrune: loop.AllowPrune, Interval: loop.Interval, Log: loop.Log, Links: r.monitoring.links(),
		})
		listeners, hints = append(listeners, service.Report), append(hints, service.Hint)
		roleListeners, loop.Reviews = append(roleListeners, service.Lead), review.Reviews{Client: r.github}
		jobs.Go(func() { service.Run(ctx) })
	}
	if r.webhook != nil {
		watcher := notify.NewWatcher(r.webhook, loop.Holder, loop.Log)
		listeners = append(listeners, watcher.Report)
		loop.Outages = watcher.Outages
		jobs.Go(func() { watcher.Run(ctx) })
	}
	if r.listener != nil {
		server = newWebServer(hints)
		listeners = append(listeners, func(report sync.Report) {
			// An invalid tip counts: the webhook must be reachable for the commit that mends it.
			if report.Stage == sync.Invalid || report.Result != nil && report.Stage != sync.Unavailable {
				server.SetReady()
			}
		})
		roleListeners = append(roleListeners, func(leading bool) {
			if !leading {
				server.SetReady()
			}
		})
		loop.Log.Info("listening", "address", r.listener.Addr())
		jobs.Go(func() {
			if err := server.Serve(ctx, r.listener); err != nil {
				loop.Log.Error("the HTTP server stopped", "error", err)
			}
		})
	}
	loop.Leading = tellEach(roleListeners...)
	loop.Report = func(news sync.Report) {
		news.Message = report.WithFlags(news.Message, r.flags)
		tellEach(listeners...)(news)
	}
	r.monitoring.attach(loop, server, service)
	return func() {
		cancel()
		jobs.Wait()
	}
}

func newWebServer(hints []func()) *web.Server {
	server := web.New()
	server.Handle("POST /webhook", web.Webhook(os.Getenv("AXSYNC_WEBHOOK_SECRET"), func() {
		for _, hint := range hints {
			hint()
		}
	}))
	return server
}
