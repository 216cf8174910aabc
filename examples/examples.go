// Package examples holds the files that `axsync init` writes. Beside them, teams/ shows layering,
// and nightly/ and triage/ show runs.
package examples

import "embed"

// Files has a fleet that runs offline in fleet/, one with blanks for a CLI in agent/, and GitHub workflows in workflows/.
//
//go:embed fleet/*.yaml agent/*.yaml workflows/*.yml
var Files embed.FS
