package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/internal/reconciler/telemetry"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/sync"
)

type requestsOptions struct {
	since, host           string
	run, limit            uint
	refused, follow, otlp bool
}

func (a *app) requestsCommand() *cobra.Command {
	var options requestsOptions
	command := &cobra.Command{
		Use:   "requests [TASK]",
		Short: "List what tasks sent through the gateway, and what was refused",
		Long: "List the latest requests and connections of one task or of all, oldest first. Each is listed once it has ended.\n" +
			"With --follow, -o json prints an object a line. It needs the embedded runtime.",
		Example: "  axsync requests triage --local\n  axsync requests --local --refused --follow\n  axsync requests --local --host api.github.com --since 1h -o json",
		Args:    cobra.MatchAll(cobra.MaximumNArgs(2), refuseEmpty("host", "since")),
		RunE: a.connected(func(ctx context.Context, target sync.Target, args []string) error {
			return a.requests(ctx, target, args, options)
		}),
	}
	flags := command.Flags()
	flags.BoolVarP(&options.follow, "follow", "f", false, "go on with new entries")
	flags.UintVar(&options.limit, "limit", 100, "how many of the latest entries to start with, up to 100000")
	flags.StringVar(&options.since, "since", "", "only entries after this `time`: "+sinceUsage)
	flags.StringVar(&options.host, "host", "", "only this `host`, or those that *.DOMAIN covers")
	flags.BoolVar(&options.refused, "refused", false, "only what was refused")
	runFlag(command, &options.run, "only the run of this `number`")
	flags.BoolVar(&options.otlp, "otlp", false, "print nothing, and send each entry as a span to $OTEL_EXPORTER_OTLP_ENDPOINT")
	return a.withTarget(command)
}

const maxRequestsListed = 100_000

func (a *app) requests(ctx context.Context, target sync.Target, args []string, options requestsOptions) error {
	query := substrate.RequestQuery{
		Host: strings.ToLower(options.host), Run: int(min(options.run, math.MaxInt32)), OnlyRefused: options.refused, Last: int(options.limit),
	}
	if options.limit > maxRequestsListed {
		return fmt.Errorf("--limit: at most %d entries can be listed; narrow them with --since, --host or a task's name", maxRequestsListed)
	}
	if options.limit == 0 && !options.follow {
		return errors.New("--limit 0 lists nothing; with --follow, it lists only new entries")
	}
	if _, notAddress := netip.ParseAddr(query.Host); query.Host != "" && notAddress != nil && egress.CheckHost(query.Host) != nil {
		return fmt.Errorf("--host: %q is no host; give a name or *.DOMAIN, with no scheme or port", options.host)
	}
	show, err := a.requestsWriter(ctx, options)
	if err != nil {
		return err
	}
	if query.Scope, err = a.ledgerScope(ctx, target, args, options.since); err != nil {
		return err
	}
	for {
		requests, cursor, err := target.Substrate.Requests(ctx, query)
		if query.After != 0 && (errors.Is(err, substrate.ErrUnreachable) || substrate.HasCode(err, codes.Unavailable)) {
			_ = parallel.Pause(ctx, time.Second) // the cursor outlasts a restart of the runtime; the next call sees an interrupt
			continue
		}
		if err == nil {
			err = show(requests)
		}
		if options.follow && ctx.Err() != nil {
			return nil //nolint:nilerr // an interrupt is how following ends
		}
		if err != nil || !options.follow {
			return err
		}
		query.After = cursor
	}
}

func (a *app) requestsWriter(ctx context.Context, options requestsOptions) (func([]substrate.Request) error, error) {
	switch {
	case options.otlp:
		spans, err := telemetry.OpenRequestSpans(ctx, version())
		return func(requests []substrate.Request) error { return spans.Send(ctx, requests) }, err
	case options.follow && a.output == formatJSON:
		return a.printRequestsAsLines, nil
	case options.follow && a.output != formatText:
		return nil, errors.New("--follow prints text or JSON; choose one with -o")
	}
	var table report.RequestTable
	return func(requests []substrate.Request) error {
		if len(requests) == 0 && !options.follow && !a.output.isData() {
			a.say("Nothing in the request log matches.")
		}
		return a.printLines(listOf(requests), table.Lines(requests))
	}, nil
}

func (a *app) printRequestsAsLines(requests []substrate.Request) error {
	out := bufio.NewWriter(a.stdout)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	for _, request := range requests {
		_ = encoder.Encode(request) // Flush reports the error.
	}
	return out.Flush()
}
