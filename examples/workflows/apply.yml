# Applies main, waits for the tasks, and tells the commit and the merged pull request.
name: axsync apply
on:
  push:
    branches: [main]
permissions: {}
concurrency: axsync-apply
jobs:
  apply:
    # A runner that can reach Substrate, its router and Redis.
    runs-on: self-hosted
    permissions:
      contents: read
      pull-requests: write
      statuses: write
    steps:
      - uses: actions/checkout@v4
        with:
          path: fleet
          fetch-depth: 0
          persist-credentials: false
      # Your copy of axsync's source, which the action builds once and caches.
      - uses: YOUR-ORG/axsync@COMMIT
        with:
          command: apply
          path: fleet
          args: --yes --wait
          # github.token cannot read teams. If approvers are teams, store a token that can.
          token: ${{ secrets.AXSYNC_GITHUB_TOKEN || github.token }}
        env:
          AXSYNC_SUBSTRATE: ${{ vars.AXSYNC_SUBSTRATE }}
          AXSYNC_REDIS: ${{ secrets.AXSYNC_REDIS }}
          AXSYNC_TOKEN_FILE: ${{ vars.AXSYNC_TOKEN_FILE }}
          AXSYNC_CA_FILE: ${{ vars.AXSYNC_CA_FILE }}
          AXSYNC_NOTIFY_URL: ${{ secrets.AXSYNC_NOTIFY_URL }}
          AXSYNC_ROUTER: ${{ vars.AXSYNC_ROUTER }}
          AXSYNC_ROUTER_CERT: ${{ vars.AXSYNC_ROUTER_CERT }}
          AXSYNC_RUNNER_IMAGE: ${{ vars.AXSYNC_RUNNER_IMAGE }}
