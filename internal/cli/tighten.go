package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/traffic"
)

type tightenOptions struct {
	since, gateway string
	ignoreSilent   bool
}

func (a *app) tightenCommand() *cobra.Command {
	var options tightenOptions
	command := &cobra.Command{
		Use:   "tighten [PATH]",
		Short: "Print the Gateways and request rules that recent traffic needs",
		Long: "Print each Gateway with only the hosts and requests that its tasks used, as manifests\n" +
			"to review. It changes nothing, and allows nothing that is not allowed today.",
		Example:     "  axsync tighten --local\n  axsync tighten --local --gateway agents --since 30d",
		Args:        cobra.MaximumNArgs(1),
		Annotations: map[string]string{withoutState: "true"},
		RunE: func(command *cobra.Command, args []string) error {
			return a.tighten(command.Context(), pathOf(args), options)
		},
	}
	command.Flags().StringVar(&options.since, "since", "7d", "go by the traffic after this `time`: "+sinceUsage)
	command.Flags().StringVar(&options.gateway, "gateway", "", "only the Gateway of this `name`, or ATESPACE/NAME")
	command.Flags().BoolVar(&options.ignoreSilent, "ignore-silent", false, "tighten a Gateway although some of its tasks reached no host")
	return a.withTarget(command)
}

// tightened is the JSON of tighten.
type tightened struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// LogIsShorter says that the log starts after the time that was asked for.
	LogIsShorter bool `json:"logIsShorter"`
	list[traffic.Proposal]
}

func (a *app) tighten(ctx context.Context, path string, options tightenOptions) error {
	from, err := parseSince(options.since)
	if err != nil {
		return err
	}
	if from.After(time.Now()) {
		return fmt.Errorf("--since %s is in the future", options.since)
	}
	fleet, err := a.loadFleet(path)
	if err != nil {
		return err
	}
	isChosen := func(gateway manifest.Key) bool {
		return options.gateway == "" || options.gateway == gateway.Name || options.gateway == gateway.FullName()
	}
	scope := substrate.Scope{Since: from}
	for key, task := range fleet.Fleet.Tasks.All() {
		if gateway := fleet.Fleet.GatewayOf(task); gateway != nil && isChosen(gateway.Key) {
			scope.Tasks = append(scope.Tasks, key)
		}
	}
	if scope.Tasks == nil {
		return fmt.Errorf("no task in the manifests uses a Gateway%s, so there is nothing to tighten", strings.TrimRight(" "+options.gateway, " "))
	}
	connection, err := a.connect(ctx)
	if err != nil {
		return err
	}
	defer connection.close()
	seen, err := connection.Substrate.Traffic(ctx, scope, true)
	if err != nil {
		return err
	}
	log := traffic.NewLog(seen, from.UTC(), time.Now().UTC())
	proposals, err := log.Tighten(fleet.Fleet, options.ignoreSilent)
	if err != nil {
		return err
	}
	proposals = slices.DeleteFunc(proposals, func(p traffic.Proposal) bool { return !isChosen(p.Key) })
	result := tightened{log.From, log.To, log.From.After(from), listOf(proposals)}
	if a.output == formatJSON {
		return a.print(result, nil)
	}
	_, err = io.WriteString(a.stdout, result.yaml())
	return err
}

func (t tightened) yaml() string {
	var text strings.Builder
	comment := func(format string, values ...any) {
		text.WriteString("# " + report.Plain(fmt.Sprintf(format, values...)) + "\n")
	}
	comment("What the tasks used in %s. What they do more rarely, or only in set-up commands, is missing.", report.Span(t.From, t.To))
	if t.LogIsShorter {
		comment("WARNING: that is all that the log covers, and less than was asked for.")
	}
	comment("Each Gateway here replaces yours, and also the entries of `gateways` that match it.")
	for _, proposal := range t.Items {
		text.WriteString("---\n")
		for _, entry := range proposal.Removed {
			comment("Drops or narrows %s", entry)
		}
		for _, note := range proposal.Notes {
			comment("%s", note)
		}
		text.WriteString(proposal.Manifests)
	}
	return text.String()
}
