package testbed

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const ownMountsVariable = "AXSYNC_TEST_OWN_MOUNTS"

// HasOwnMounts reports whether this process was started through WithOwnMounts.
func HasOwnMounts() bool { return os.Getenv(ownMountsVariable) != "" }

// WithOwnMounts prepares this program to run again, as the same user, in a user and a mount
// namespace of its own. There it may call MountSmallDisk, and the machine sees nothing of that.
func WithOwnMounts(args ...string) *exec.Cmd {
	again := exec.Command("/proc/self/exe", args...)
	again.Env = append(os.Environ(), ownMountsVariable+"=true")
	user, group := os.Geteuid(), os.Getegid()
	again.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
		AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN},
		UidMappings: []syscall.SysProcIDMap{{ContainerID: user, HostID: user, Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: group, HostID: group, Size: 1}},
	}
	if user == 0 {
		// A runtime that root starts gives its tasks other ids.
		all := []syscall.SysProcIDMap{{Size: 1<<31 - 1}}
		again.SysProcAttr.UidMappings, again.SysProcAttr.GidMappings = all, all
		again.SysProcAttr.GidMappingsEnableSetgroups = true
	}
	return again
}

// InOwnMounts repeats a top-level test through WithOwnMounts, with env added, and reports
// whether this is that repeat.
func InOwnMounts(t *testing.T, env ...string) bool {
	t.Helper()
	if HasOwnMounts() {
		return true
	}
	again := WithOwnMounts("-test.run=^" + t.Name() + "$")
	again.Env = append(again.Env, env...)
	output, err := again.CombinedOutput()
	if _, ran := errors.AsType[*exec.ExitError](err); ran {
		t.Errorf("%v\n%s", err, output)
	} else if err != nil {
		Skip(t, "a user namespace cannot be made: "+err.Error())
	}
	return false
}

// MountSmallDisk puts an empty file system of so many MiB on dir. It needs HasOwnMounts.
func MountSmallDisk(dir string, mebibytes int) (unmount func(), err error) {
	if !HasOwnMounts() {
		return nil, errors.New("a small disk is mounted only in a namespace of WithOwnMounts")
	}
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprintf("size=%dm,mode=0700", mebibytes)); err != nil {
		return nil, os.NewSyscallError("mount", err)
	}
	return func() { _ = unix.Unmount(dir, unix.MNT_DETACH) }, nil
}
