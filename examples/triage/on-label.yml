# Copy this to .github/workflows. It gives an issue with the label "agent" to the task triage,
# waits, and comments with the task's output.
name: axsync triage
on:
  issues:
    types: [labeled]
permissions: {}
jobs:
  triage:
    if: github.event.label.name == 'agent'
    # A runner that can reach Substrate, its router and Redis, and has gh and jq.
    runs-on: self-hosted
    permissions:
      contents: read
      issues: write
    steps:
      # Your copy of axsync's source.
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.AXSYNC_REPOSITORY }}
          ref: ${{ vars.AXSYNC_COMMIT }}
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache: false
      - name: Build axsync
        run: CGO_ENABLED=0 go build -buildvcs=false -o "$RUNNER_TEMP/axsync" ./cmd/axsync
      - name: Run the agent
        # The issue's text arrives in variables, so it cannot become shell code.
        env:
          NUMBER: ${{ github.event.issue.number }}
          TITLE: ${{ github.event.issue.title }}
          BODY: ${{ github.event.issue.body }}
          AXSYNC_SUBSTRATE: ${{ vars.AXSYNC_SUBSTRATE }}
          AXSYNC_REDIS: ${{ secrets.AXSYNC_REDIS }}
          AXSYNC_TOKEN_FILE: ${{ vars.AXSYNC_TOKEN_FILE }}
          AXSYNC_CA_FILE: ${{ vars.AXSYNC_CA_FILE }}
          AXSYNC_ROUTER: ${{ vars.AXSYNC_ROUTER }}
          AXSYNC_ROUTER_CERT: ${{ vars.AXSYNC_ROUTER_CERT }}
        run: |
          cd "$RUNNER_TEMP"
          ./axsync rerun triage --fleet triage --wait -o json \
            --input "NUMBER=$NUMBER" --input "TITLE=$TITLE" --input "BODY=$BODY" > run.json
          ./axsync output triage --fleet triage --run "$(jq '.items[0].run.number' run.json)" > output.txt
      - name: Comment
        env:
          NUMBER: ${{ github.event.issue.number }}
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
        # Indented, the output is a code block that nothing in it can end: it mentions nobody and loads no image.
        run: |
          cd "$RUNNER_TEMP"
          {
            printf 'The agent wrote (up to 500 lines and 60,000 bytes are shown):\n\n'
            head -c 60000 output.txt | tr '\r' '\n' | sed -n '1,500s/^/    /p'
          } > comment.md
          gh issue comment "$NUMBER" --body-file comment.md
