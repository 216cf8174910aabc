package cli

import (
	"github.com/spf13/cobra"

	"github.com/axsync/axsync/internal/runtime/identity"
	"github.com/axsync/axsync/internal/runtime/local"
)

func (a *app) keysCommand() *cobra.Command {
	var discovery bool
	command := &cobra.Command{
		Use:     "keys",
		Short:   "Print the public keys that verify tasks' identity tokens",
		Long:    "Print the public keys that verify the tokens of actorJwt, as a JWKS.",
		Example: "  axsync local keys > jwks.json",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if !a.output.isData() {
				a.output = formatJSON
			}
			home, _, err := a.ensureRuntime(command.Context())
			if err != nil {
				return err
			}
			if discovery {
				status, err := local.Inspect(command.Context(), home)
				if err != nil {
					return err
				}
				return a.print(identity.Issuer{URL: status.Settings.IssuerURL()}.Discovery(), nil)
			}
			keys, err := home.SigningKey().Public()
			if err != nil {
				return err
			}
			return a.print(keys, nil)
		},
	}
	command.Flags().BoolVar(&discovery, "discovery", false, "print the OpenID Connect discovery document, which names the issuer")
	return command
}
