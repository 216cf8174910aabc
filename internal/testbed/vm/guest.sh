#!/usr/bin/env bash
# Runs in the virtual machine, as root at first. Its last line is PASS if every check held.
set -Eeuo pipefail
trap 'echo "FAIL at line $LINENO"; axsync get tasks; tail -n 30 ~/.local/state/axsync/runtime.log' ERR
export AXSYNC_LOCAL=true

# await PATTERN COMMAND... shows the lines that match, once there are any.
await() {
  local pattern=$1 output
  shift
  for _ in $(seq 20); do
    output=$("$@" 2>&1) || true
    grep -E "$pattern" <<<"$output" && return
    sleep 5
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
  command: [sh, -c, 'dd if=/dev/zero of=/dev/null bs=1G count=1; sleep 100000']
---
apiVersion: ax.io/v1alpha1
kind: Task
metadata: {name: $1-busy}
spec:
  resources: {limits: {cpu: 500m}}
  command:
    - bash
    - -c
    - |
      used() { sed -n 's/^usage_usec //p' /sys/fs/cgroup/cpu.stat; }
      before=\$(used) began=\${EPOCHREALTIME/.}
      timeout 15 sh -c 'while :; do :; done'
      share=\$((1000 * (\$(used) - before) / (\${EPOCHREALTIME/.} - began)))
      echo "cpu.max \$(cat /sys/fs/cgroup/cpu.max), used \${share}m, \$(grep nr_throttled /sys/fs/cgroup/cpu.stat)" | tee result
YAML
}

check_limits() {
  await '^ok +limits' axsync doctor
  write_limited_fleet "$1"
  axsync apply --yes "$1" >/dev/null
  # Starting axsync would compete for the one emulated processor, so the file is read instead.
  await 'used ([34]..|5[0-4].)m, nr_throttled [1-9]' sh -c "cat ~/.local/state/axsync/actors/*/volumes/workspace/result"
  rm ~/.local/state/axsync/actors/*/volumes/workspace/result
  axsync get task "$1-greedy" -o json >status.json
  grep -m 1 '"phase": "Failed"' status.json
  grep -m 1 'ended at its memory limit of 128Mi' status.json
}

case ${1:-} in
session)
  id
  axsync init example >/dev/null 2>&1
  axsync apply --yes --wait example | tail -n 1
  axsync get tasks
  axsync suspend my-example-scout
  check_limits scope
  ;;
after-logout)
  await '^Running.* [1-9] running' axsync local status
  axsync suspend my-example-diarist
  axsync local down
  mkdir -p ~/.config/systemd/user
  cp /usr/local/bin/axsync.service ~/.config/systemd/user
  systemctl --user enable --now axsync
  await '^Running' axsync local status
  check_limits unit
  systemctl --user is-active axsync
  systemctl --user stop axsync
  await '^Not running' axsync local status
  ;;
guide) # the unit of docs/guides/server.md, which follows a repository
  systemctl --user disable axsync
  axsync init agents >/dev/null 2>&1
  git -C agents init -q -b main
  git -C agents add .
  git -C agents -c user.name=tester -c user.email=tester@example.com commit -qm 'Add the fleet'
  mv ~/.local/state/axsync ~/earlier-home
  install -D /usr/local/bin/axsync ~/.local/bin/axsync
  echo "AXSYNC_REPO=$HOME/agents" >~/.config/axsync.env
  cp /usr/local/bin/axsync-loop.service ~/.config/systemd/user
  systemctl --user enable --now axsync-loop
  await '^Running.* 2 running' axsync local status
  await '^ok +limits' axsync doctor
  systemctl --user stop axsync-loop
  await '^Not running' axsync local status
  systemctl --user start axsync-loop
  await '^Running.* 2 running' axsync local status
  systemctl --user disable --now axsync-loop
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
  echo "--- the loop as a service"
  runuser -l tester -c 'guest.sh guide'
  echo "--- as root"
  (cd /root && HOME=/root guest.sh root)
  journalctl -k --no-pager | grep -o 'oom_memcg=[^,]*' >/run/killed
  grep 'user@.*/axsync-.*\.scope/task-' /run/killed
  grep 'user@.*/axsync\.service/task-' /run/killed
  grep 'system\.slice/axsync-.*\.scope/task-' /run/killed
  echo PASS
  ;;
esac
