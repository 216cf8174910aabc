# `goreleaser release --snapshot --clean` puts an archive for each platform in dist/.
version: 2
project_name: axsync
builds:
  - main: ./cmd/axsync
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/axsync/axsync/internal/cli.release=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
archives:
  - files: [LICENSE, README*, docs/*, examples/fleet/*, examples/teams, examples/workflows/*]
snapshot:
  version_template: "{{ incpatch .Version }}-dev.{{ .ShortCommit }}"
checksum:
  name_template: checksums.txt
changelog:
  disable: true
