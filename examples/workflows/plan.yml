# Plans each pull request against its base, again after a review, and in a merge queue. It needs no cluster.
name: axsync plan
on:
  pull_request:
  pull_request_review:
  merge_group:
permissions: {}
concurrency:
  group: axsync-plan-${{ github.event.pull_request.number || github.sha }}
  cancel-in-progress: true
jobs:
  plan:
    runs-on: ubuntu-latest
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
          command: plan
          path: fleet
          # github.token cannot read teams. If approvers are teams, store a token that can.
          token: ${{ secrets.AXSYNC_GITHUB_TOKEN || github.token }}
