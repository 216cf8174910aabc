#!/bin/sh
# Runs every test, and ends with what this machine could not run.
AXSYNC_TEST_SKIPS=$(mktemp) || exit
export AXSYNC_TEST_SKIPS
trap 'rm -f "$AXSYNC_TEST_SKIPS"' EXIT

race=-race
if [ "$(go env GOOS)" = linux ] && [ "$(go env CGO_ENABLED)" != 1 ]; then
  race=
  echo "the race detector needs a C compiler, such as gcc, and CGO_ENABLED=1" | tee "$AXSYNC_TEST_SKIPS"
  [ -z "$AXSYNC_TEST_NO_SKIP" ] || exit 1
fi

# Most tests wait for other processes, so more of them run at once than there are cores.
go test $race -vet=off -timeout 20m -parallel $((2 * $(getconf _NPROCESSORS_ONLN))) ./...
status=$?

if [ -s "$AXSYNC_TEST_SKIPS" ]; then
  printf '\nSkipped, by number of tests:\n'
  sort "$AXSYNC_TEST_SKIPS" | uniq -c
  echo "Those programs are in Debian or conda-forge. .ci/run names the packages, installs them, and skips nothing."
fi
exit $status
