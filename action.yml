name: axsync
description: Plan, apply or check a fleet of AI agents, and report the outcome to GitHub.
inputs:
  command:
    description: plan, apply or drift.
    default: plan
  path:
    description: The fleet's directory.
    default: .
  args:
    description: More flags, separated by white space.
    default: ""
  report:
    description: Whether to post comments, statuses and the drift issue.
    default: "true"
  token:
    description: The token to post with.
    default: ${{ github.token }}
outputs:
  changes:
    description: How many objects change, or differ.
    value: ${{ steps.axsync.outputs.changes }}
  verdict:
    description: The headline, such as "Agents gain reach", "Differs from Git" or "The apply failed".
    value: ${{ steps.axsync.outputs.verdict }}
runs:
  using: composite
  steps:
    # hashFiles sees only the workspace, and the action's files lie outside it.
    - name: Identify the source
      id: source
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        digest=$(find . -name .git -prune -o -type f -print | LC_ALL=C sort | git hash-object --stdin-paths --no-filters | git hash-object --stdin)
        echo "key=axsync-$RUNNER_OS-$RUNNER_ARCH-$digest" >> "$GITHUB_OUTPUT"
    - uses: actions/cache/restore@v4
      id: cache
      with:
        path: ${{ runner.temp }}/axsync
        key: ${{ steps.source.outputs.key }}
    - uses: actions/setup-go@v5
      if: steps.cache.outputs.cache-hit != 'true'
      with:
        go-version-file: ${{ github.action_path }}/go.mod
        cache: false
    - name: Build axsync
      if: steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: CGO_ENABLED=0 go build -C "$GITHUB_ACTION_PATH" -buildvcs=false -o "$RUNNER_TEMP/axsync" ./cmd/axsync
    # Saved now, so that a job whose plan is denied keeps it too.
    - uses: actions/cache/save@v4
      if: steps.cache.outputs.cache-hit != 'true'
      with:
        path: ${{ runner.temp }}/axsync
        key: ${{ steps.source.outputs.key }}
    # Ubuntu closes them to ordinary users, and --local needs them. A hosted runner serves one job; any other is left alone.
    - name: Open user namespaces
      if: runner.environment == 'github-hosted' && runner.os == 'Linux'
      shell: bash
      run: |
        setting=kernel.apparmor_restrict_unprivileged_userns
        if [ "$(sysctl -n "$setting" 2>/dev/null)" = 1 ]; then
          sudo -n sysctl -w "$setting=0" || echo "User namespaces stay closed, so --local cannot run tasks here."
        fi
    - name: Run axsync
      id: axsync
      shell: bash
      # Inputs arrive as variables, so none can become shell code.
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_PATH: ${{ inputs.path }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_REPORT: ${{ inputs.report }}
        GITHUB_TOKEN: ${{ inputs.token }}
      run: |
        read -r -d '' -a args <<< "$INPUT_ARGS" || true
        "$RUNNER_TEMP/axsync" "$INPUT_COMMAND" "--report=$INPUT_REPORT" "${args[@]}" -- "$INPUT_PATH"
