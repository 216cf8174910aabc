// Package examples holds the files that `axsync init` writes. Beside them, teams/ shows layering.
package examples

import "embed"

// Files has a fleet that runs offline in fleet/, and GitHub workflows in workflows/.
//
//go:embed fleet/*.yaml workflows/*.yml
var Files embed.FS
