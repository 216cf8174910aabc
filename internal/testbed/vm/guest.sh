#!/usr/bin/env bash
# Runs in the virtual machine, as root at first. Its last line is PASS if every check held.
set -Eeuo pipefail
trap 'echo "FAIL at line $LINENO"; tail -n 30 ~/.local/state/axsync/runtime.log' ERR
export AXSYNC_LOCAL=true

# await PATTERN COMMAND... shows the lines that match, once there are any.
await() {
  local pattern=$1 output
  shift
  for _ in $(seq 60); do
    output=$("$@" 2>&1) || true
    grep -E "$pattern" <<<"$output" && return
    sleep 2
  done
  echo "$output"
  return 1
}

write_limited_fleet() {
  mkdir "$1"
  cat >"$1/tasks.yaml" <<YAML
apiVersion: ax.io/v1alpha1
kind: Task
metadata: {name: $1-greedy}
spec:
  resources: {limits: {memory: 128Mi}}
  command: [sh, -c, 'dd if=/dev/zero of=/dev/null bs=1G count=1; cat /sys/fs/cgroup/memory.peak']
---
apiVersion: ax.io/v1alpha1
kind: Task
metadata: {name: $1-busy}
spec:
  resources: {limits: {cpu: 200m}}
  command:
    - bash
    - -c
    - |
      used() { sed -n 's/^usage_usec //p' /sys/fs/cgroup/cpu.stat; }
      before=\$(used)
      timeout 20 sh -c 'while :; do :; done'
      echo "cpu.max \$(cat /sys/fs/cgroup/cpu.max), used \$(((\$(used) - before) / 20000))m, \$(grep nr_throttled /sys/fs/cgroup/cpu.stat)"
YAML
}

check_limits() {
  await '^ok +limits' axsync doctor
  write_limited_fleet "$1"
  axsync apply --yes "$1" >/dev/null
  sleep 25 # polling would compete for the one processor
  await 'used (1[5-9].|2[0-2].)m, nr_throttled [1-9]' axsync logs "$1-busy"
  await 'ended at its memory limit of 128Mi' axsync get task "$1-greedy" -o json
  await '"phase": "Failed"' axsync get task "$1-greedy" -o json
}

case ${1:-} in
session)
  id
  axsync init example >/dev/null 2>&1
  axsync apply --yes --wait example | tail -n 1
  axsync get tasks
  check_limits scope
  ;;
after-logout)
  await '^Running.* [1-9] running' axsync local status
  axsync local down
  mkdir -p ~/.config/systemd/user
  cp /usr/local/bin/axsync.service ~/.config/systemd/user
  systemctl --user enable --now axsync
  await '^Running.* [1-9] running' axsync local status
  check_limits unit
  systemctl --user is-active axsync
  systemctl --user stop axsync
  await '^Not running' axsync local status
  ;;
root)
  check_limits root
  axsync local down
  ;;
*)
  uname -r
  systemctl --version | head -n 1
  useradd --create-home --shell /bin/bash -K SUB_UID_COUNT=0 -K SUB_GID_COUNT=0 tester
  echo "--- in a login session"
  runuser -l tester -c 'guest.sh session'
  sleep 15 # systemd stops a user's manager 10 s after the last session
  echo "--- after a logout, and then as a service"
  runuser -l tester -c 'guest.sh after-logout'
  echo "--- as root"
  HOME=/root guest.sh root
  journalctl -k --no-pager | grep -o 'constraint=CONSTRAINT_MEMCG.*'
  echo PASS
  ;;
esac
