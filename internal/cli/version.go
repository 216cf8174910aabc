package cli

import (
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/internal/reconciler/report"
)

// release is set by the linker in a release build.
var release string

func version() string {
	if release != "" {
		return release
	}
	if info, found := debug.ReadBuildInfo(); found && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  axsync version",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			data := struct {
				Version string `json:"version"`
			}{version()}
			return a.print(data, func(terminal *report.Terminal) { terminal.Verdict("axsync " + data.Version) })
		},
	}
}
