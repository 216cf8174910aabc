package cli

import (
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/manifest"
)

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema [manifest | config]",
		Short: "Print the JSON Schema of a manifest or Settings document, or of axsync.yaml",
		Long: "Print a JSON Schema for editors. It knows every field and its form; references, names\n" +
			"and policy are left to `axsync validate`. With yaml-language-server, start a file with\n" +
			"`# yaml-language-server: $schema=PATH`.",
		Example:   "  axsync schema > manifest.schema.json\n  axsync schema config > axsync.schema.json",
		Args:      cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs),
		ValidArgs: []string{"manifest", "config"},
		RunE: func(_ *cobra.Command, args []string) error {
			schema := manifest.Schema
			if len(args) == 1 && args[0] == "config" {
				schema = manifest.ConfigSchema
			}
			encoder := json.NewEncoder(a.stdout)
			encoder.SetIndent("", "  ")
			return encoder.Encode(schema())
		},
	}
}
