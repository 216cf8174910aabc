# Compares the fleet with main every hour. A difference fails the job and opens an issue.
name: axsync drift
on:
  schedule:
    - cron: "17 * * * *"
  workflow_dispatch:
permissions: {}
concurrency: axsync-drift
jobs:
  drift:
    # A runner that can reach Substrate and Redis.
    runs-on: self-hosted
    permissions:
      contents: read
      issues: write
      statuses: write
    steps:
      - uses: actions/checkout@v4
        with:
          path: fleet
          persist-credentials: false
      # Your copy of axsync's source, which the action builds once and caches.
      - uses: YOUR-ORG/axsync@COMMIT
        with:
          command: drift
          path: fleet
        env:
          AXSYNC_SUBSTRATE: ${{ vars.AXSYNC_SUBSTRATE }}
          AXSYNC_REDIS: ${{ secrets.AXSYNC_REDIS }}
          AXSYNC_TOKEN_FILE: ${{ vars.AXSYNC_TOKEN_FILE }}
          AXSYNC_CA_FILE: ${{ vars.AXSYNC_CA_FILE }}
          AXSYNC_NOTIFY_URL: ${{ secrets.AXSYNC_NOTIFY_URL }}
