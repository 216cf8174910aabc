#!/usr/bin/env bash
# Boots Debian's kernel and systemd under QEMU's software emulation, and runs guest.sh there.
# Needs Debian's packages qemu-system-x86, mmdebstrap, fakeroot and e2fsprogs.
set -euo pipefail
cd "$(dirname "$0")/../../.."

packages=linux-image-amd64,systemd-sysv,udev,dbus,dbus-user-session,libpam-systemd,ca-certificates,curl,git,procps
system=${XDG_CACHE_HOME:-$HOME/.cache}/axsync-vm/$(echo "$packages" | cksum | cut -d' ' -f1)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The system is built once. At boot it runs what the second disk, a tar archive, holds.
if [ ! -e "$system/root.img" ]; then
  mkdir -p "$system" "$work/root"
  cat >"$work/check.service" <<'UNIT'
[Unit]
After=multi-user.target
SuccessAction=poweroff-force
FailureAction=poweroff-force
[Service]
Type=oneshot
ExecStart=sh -c 'tar xf /dev/vdb -C /usr/local/bin && exec guest.sh'
StandardOutput=tty
TTYPath=/dev/ttyS0
UNIT
  # shellcheck disable=SC2016 # mmdebstrap gives each hook the new root as $1
  mmdebstrap --quiet --variant=apt --include="$packages" \
    --customize-hook="copy-in $work/check.service /etc/systemd/system" \
    --customize-hook='chroot "$1" systemctl add-wants multi-user.target check.service' \
    bookworm "$work/root.tar"
  (cd "$work" && fakeroot sh -ec 'tar xf root.tar -C root; mke2fs -q -t ext4 -d root root.img 3G')
  cp "$work"/root/boot/vmlinuz-* "$system/kernel"
  cp "$work"/root/boot/initrd.img-* "$system/initrd"
  mv "$work/root.img" "$system"
fi

CGO_ENABLED=0 GOOS=linux GOARCH=amd64 go build -trimpath -o "$work/axsync" ./cmd/axsync
cp internal/testbed/vm/guest.sh deploy/axsync.service "$work"
# shellcheck disable=SC2016 # the backquotes are Markdown's
sed -n '/^```ini$/,/^```$/{/^```/!p}' docs/guides/server.md >"$work/axsync-loop.service"
tar cf "$work/payload.tar" -C "$work" axsync guest.sh axsync.service axsync-loop.service

timeout --foreground 30m nice qemu-system-x86_64 -accel tcg -smp 1 -m 2G -nic none -display none -serial stdio -no-reboot \
  -kernel "$system/kernel" -initrd "$system/initrd" \
  -append 'root=/dev/vda rw console=ttyS0 quiet panic=-1 systemd.mask=serial-getty@ttyS0.service' \
  -drive "file=$system/root.img,format=raw,if=virtio,snapshot=on" \
  -drive "file=$work/payload.tar,format=raw,if=virtio,readonly=on" </dev/null | tee "$work/console"
grep -q '^PASS' "$work/console"
