version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocognit
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
  settings:
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        the-reconciler-speaks-only-grpc:
          files: ["!$test", "!**/internal/cli/**", "!**/internal/runtime/**", "!**/internal/testbed/**", "!**/cmd/**"]
          deny:
            - {pkg: github.com/axsync/axsync/internal/runtime, desc: only the command line knows the embedded runtime}
        models-know-no-server:
          files: ["**/egress/*.go", "**/launch/*.go", "**/manifest/*.go", "!$test"]
          deny:
            - {pkg: github.com/axsync/axsync/substrate, desc: imports point down the pipeline}
            - {pkg: github.com/axsync/axsync/state, desc: imports point down the pipeline}
            - {pkg: github.com/axsync/axsync/internal, desc: imports point down the pipeline}
        deciding-does-no-io:
          files: ["**/diff/*.go", "**/lifecycle/**", "**/plan/*.go", "**/policy/*.go", "!$test"]
          deny:
            - {pkg: github.com/axsync/axsync/apply, desc: imports point down the pipeline}
            - {pkg: github.com/axsync/axsync/registry, desc: "sync asks, and passes the answers in"}
            - {pkg: os$, desc: these packages are pure}
            - {pkg: net/http, desc: these packages are pure}
            - {pkg: google.golang.org/grpc, desc: these packages are pure}
        the-pipeline-knows-no-reporter:
          files: ["**/substrate/*.go", "**/state/*.go", "**/diff/*.go", "**/lifecycle/**", "**/plan/*.go", "**/policy/*.go", "**/apply/*.go", "**/sync/*.go", "!$test"]
          deny:
            - {pkg: github.com/axsync/axsync/internal/reconciler/report, desc: reporters listen to the loop}
            - {pkg: github.com/axsync/axsync/internal/reconciler/github, desc: reporters listen to the loop}
            - {pkg: github.com/axsync/axsync/internal/reconciler/web, desc: reporters listen to the loop}
        the-runner-knows-only-the-launch-spec:
          files: ["**/internal/runner/**", "!$test"]
          deny:
            - {pkg: github.com/axsync/axsync/manifest, desc: use launch}
            - {pkg: github.com/axsync/axsync/substrate, desc: use launch}
            - {pkg: github.com/axsync/axsync/state, desc: use launch}
  exclusions:
    generated: strict
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/axsync/axsync]
run:
  allow-parallel-runners: true
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
