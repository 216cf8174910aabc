package cli

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/manifest"
)

func (a *app) whyCommand() *cobra.Command {
	var asked askedRequest
	command := a.withLabels(a.withTarget(&cobra.Command{
		Use:   "why TASK HOST:PORT|URL [PATH]",
		Short: "Say whether a task may reach a host or send a request, and by which line",
		Long: "Say whether the manifests let a task reach a host, or send a request to a URL, and by which\n" +
			"line of which file. It exits with 0 for yes and 2 for no. With a target, the answer is that\n" +
			"of the live policy, and says so where that differs from the manifests.",
		Example: "  axsync why triage api.github.com:443\n  axsync why triage pypi.org --local\n" +
			"  axsync why triage https://api.github.com/repos/acme/app/pulls --method POST\n" +
			"  axsync why triage https://github.com/acme/app --push main",
		Args:        cobra.MatchAll(cobra.RangeArgs(2, 4), refuseEmpty("method", "push", "tool")),
		RunE:        func(command *cobra.Command, args []string) error { return a.why(command, args, asked) },
		Annotations: map[string]string{withoutState: "true"},
	}))
	asked.addFlags(command)
	return command
}

func (a *app) why(command *cobra.Command, args []string, asked askedRequest) error {
	if len(a.labels) > 0 {
		args = append([]string{""}, args...)
	}
	if kind, _ := parseKind(args[0]); kind == manifest.KindTask && len(args) > 2 && egress.IsLabel(args[1]) {
		args = args[1:]
	}
	question, err := asked.question(args[1])
	if err != nil {
		return err
	}
	fleet, err := a.loadFleet(pathOf(args[2:]))
	if err != nil {
		return err
	}
	task, err := a.taskIn(fleet.Fleet, args[0])
	if err != nil {
		return err
	}
	answer := report.NewWhy(fleet.Fleet, task, question)
	if a.target.local || a.target.substrate != "" {
		if err := a.askLivePolicy(command, &answer); err != nil {
			return err
		}
	}
	if err := a.print(answer, func(terminal *report.Terminal) { terminal.Why(answer) }); err != nil || answer.Allowed {
		return err
	}
	return &exit{code: exitDifferences}
}

func (a *app) askLivePolicy(command *cobra.Command, answer *report.Why) error {
	connection, err := a.connect(command.Context())
	if err != nil {
		return err
	}
	defer connection.close()
	actor, err := connection.Substrate.Actor(command.Context(), answer.Task)
	if err != nil || actor == nil {
		return err
	}
	policy, err := connection.Substrate.Policy(command.Context(), answer.Task)
	if err != nil {
		return err
	}
	orders, err := connection.OrdersFor(command.Context(), actor)
	answer.CompareWith(policy.Rules, actor.Holds.IsQuarantined(), orders)
	return err
}

// parseEndpoint takes HOST:PORT, or a host alone for port 443.
func parseEndpoint(text string) (host string, port int, err error) {
	host, digits := text, "443"
	if strings.Contains(text, ":") {
		if host, digits, err = net.SplitHostPort(text); err != nil {
			return "", 0, fmt.Errorf("%q is not HOST:PORT", text)
		}
	}
	if port, err = strconv.Atoi(digits); err != nil || port < 1 || port > 65535 {
		return "", 0, fmt.Errorf("%q is not HOST:PORT, with a port from 1 to 65535", text)
	}
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	if err := egress.CheckHost(host); err != nil && !errors.Is(err, egress.ErrAddress) {
		return "", 0, fmt.Errorf("%q: %w", text, err)
	}
	return host, port, nil
}

func (a *app) taskIn(fleet *manifest.Fleet, name string) (*manifest.Task, error) {
	if name == "" && len(a.labels) > 0 {
		return a.labelledIn(fleet)
	}
	if name == "" {
		return nil, errEmptyName
	}
	if task := fleet.Tasks.Get(a.keyOf(manifest.KindTask, name)); task != nil {
		return task, nil
	}
	var found *manifest.Task
	for key, task := range fleet.Tasks.All() {
		if key.Name == name && found != nil {
			return nil, fmt.Errorf("several atespaces have a Task %s; write ATESPACE/%s", name, name)
		} else if key.Name == name {
			found = task
		}
	}
	if found == nil {
		return nil, fmt.Errorf("the manifests have no Task %s", name)
	}
	return found, nil
}

func (a *app) labelledIn(fleet *manifest.Fleet) (*manifest.Task, error) {
	var found []*manifest.Task
	for _, task := range fleet.Tasks.All() {
		if a.labels.match(task.Labels) {
			found = append(found, task)
		}
	}
	if len(found) != 1 {
		return nil, fmt.Errorf("this command takes one task, and %d in the manifests have the labels %s", len(found), &a.labels)
	}
	return found[0], nil
}
