package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/axsync/axsync/internal/runtime/local"
	"github.com/axsync/axsync/internal/runtime/secrets"
)

func (a *app) secretCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "secret",
		Short: "Manage the keys that the gateway adds to tasks' requests",
		Long: "The gateway adds a key outside the sandbox, so no task can read it, unless its `secrets`\n" +
			"setting names it. A task uses the secrets of the namespace named like its atespace;\n" +
			"-a chooses the namespace.",
		Example: "  axsync local secret set anthropic api-key < key.txt",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(&cobra.Command{
		Use:     "set NAME KEY",
		Short:   "Store or rotate a value, read from standard input",
		Example: "  axsync local secret set anthropic api-key < key.txt",
		Args:    cobra.ExactArgs(2),
		RunE:    atHome(a.setSecret),
	}, &cobra.Command{
		Use:     "list",
		Short:   "List the secrets, without their values",
		Example: "  axsync local secret list",
		Args:    cobra.NoArgs,
		RunE:    atHome(a.listSecrets),
	}, &cobra.Command{
		Use:     "delete NAME KEY",
		Short:   "Remove a value",
		Example: "  axsync local secret delete anthropic api-key",
		Args:    cobra.ExactArgs(2),
		RunE:    atHome(a.deleteSecret),
	})
	return command
}

func (a *app) secretRef(args []string) (secrets.Ref, error) {
	ref := secrets.Ref{Namespace: cmp.Or(a.fleet.atespace, "default"), Name: args[0], Key: args[1]}
	return ref, ref.Check()
}

func (a *app) setSecret(ctx context.Context, home local.Home, args []string) error {
	ref, err := a.secretRef(args)
	if err != nil {
		return err
	}
	value, err := a.readSecret(ctx, ref)
	if err == nil {
		err = home.SetSecret(ref, value)
	}
	if err != nil {
		return fmt.Errorf("storing %s from standard input: %w", ref, err)
	}
	a.say("Stored %s. It holds from the next request.", ref)
	return nil
}

func (a *app) readSecret(ctx context.Context, ref secrets.Ref) (string, error) {
	read := func() ([]byte, error) {
		// With one byte more than is trimmed, a value that is too long still shows as that.
		text := transform.NewReader(a.stdin, unicode.BOMOverride(transform.Nop))
		return io.ReadAll(io.LimitReader(text, int64(secrets.MaxValueBytes+len("\r\n")+1)))
	}
	if file := a.inputTerminal(); file != nil {
		terminal := int(file.Fd())
		state, err := term.GetState(terminal)
		if err != nil {
			return "", err
		}
		// An interrupt must not leave the terminal without echo.
		defer func() { _ = term.Restore(terminal, state) }()
		defer fmt.Fprintln(a.stderr)
		fmt.Fprintf(a.stderr, "Value for %s: ", ref)
		read = func() ([]byte, error) { return term.ReadPassword(terminal) }
	}
	var input []byte
	done := make(chan error, 1)
	go func() {
		var err error
		input, err = read()
		done <- err
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case err := <-done:
		return strings.TrimSuffix(strings.TrimSuffix(string(input), "\n"), "\r"), err
	}
}

func (a *app) listSecrets(_ context.Context, home local.Home, _ []string) error {
	all, err := home.Secrets().List()
	if err != nil {
		return err
	}
	var entries []secrets.Entry
	rows := [][]string{{"NAMESPACE", "NAME", "KEY", "UPDATED"}}
	for _, entry := range all {
		if a.fleet.atespace == "" || a.fleet.atespace == entry.Namespace {
			entries = append(entries, entry)
			rows = append(rows, []string{entry.Namespace, entry.Name, entry.Key, entry.UpdatedAt.Local().Format(time.DateTime)})
		}
	}
	return a.printLines(listOf(entries), columns(rows, "No secrets."))
}

func (a *app) deleteSecret(_ context.Context, home local.Home, args []string) error {
	ref, err := a.secretRef(args)
	if err == nil {
		err = home.Secrets().Delete(ref)
	}
	if err == nil {
		a.say("Deleted %s.", ref)
	}
	return err
}
