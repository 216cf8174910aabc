package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/internal/runtime/sandbox/inside"
	"github.com/axsync/axsync/launch"
)

const (
	cgroupMount = "/sys/fs/cgroup"
	// The runtime's own processes move here, since a cgroup that limits its children may hold no process.
	ownCgroup = "axsync-daemon"

	cpuPeriodMicros   = 100_000
	minCPUQuotaMicros = 1000
	systemdTimeout    = 10 * time.Second
)

// cgroups is the cgroup below which each sandbox gets its own.
type cgroups struct {
	// dir is empty where there is none.
	dir    string
	hasCPU bool
	// shortfall says which limits the kernel does not enforce, and why.
	shortfall string
}

// claimCgroups takes the cgroup that the runtime was given, or else asks systemd for one.
// Only the supervisor moves to the latter. The daemon stays in its session, which keeps the
// user's systemd, and so the tasks, alive after a logout.
func claimCgroups(supervisor int) cgroups {
	dir, err := cgroupOf(supervisor)
	members := []int{supervisor, os.Getpid()}
	if err == nil && !isDelegated(dir) {
		members = members[:1]
		dir, err = askForScope(supervisor)
	}
	var enabled []string
	if err == nil {
		enabled, err = enableControllers(dir, members)
	}
	switch {
	case err != nil:
		return cgroups{shortfall: "CPU limits are not enforced, and memory is only watched: " + err.Error()}
	case !slices.Contains(enabled, "cpu"):
		return cgroups{dir: dir, shortfall: "CPU limits are not enforced: systemd does not delegate the cpu controller; " +
			"give user@.service the setting Delegate=cpu memory pids"}
	}
	return cgroups{dir: dir, hasCPU: true}
}

func cgroupOf(pid int) (string, error) {
	if _, err := os.Stat(filepath.Join(cgroupMount, "cgroup.controllers")); err != nil {
		return "", errors.New("this machine does not use cgroup v2")
	}
	membership, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	_, own, _ := strings.Cut("\n"+string(membership), "\n0::")
	return filepath.Join(cgroupMount, strings.TrimSuffix(strings.TrimSpace(own), "/"+ownCgroup)), err
}

// isDelegated reports whether systemd has given dir to the runtime, and to no other process.
func isDelegated(dir string) bool {
	members, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
	if len(bytes.Fields(members)) > 2 {
		return false
	}
	for _, mark := range []string{"user.delegate", "trusted.delegate"} {
		if _, err := unix.Getxattr(dir, mark, nil); err == nil {
			return true
		}
	}
	// A user's systemd may set no mark, as on Debian 12.
	ctx, cancel := context.WithTimeout(context.Background(), systemdTimeout)
	defer cancel()
	answer, _ := exec.CommandContext(ctx, "systemctl", ownManager(), "show", "--property=Delegate", "--", filepath.Base(dir)).Output()
	return string(answer) == "Delegate=yes\n"
}

func ownManager() string {
	if startedByRoot() {
		return "--system"
	}
	return "--user"
}

// askForScope has systemd put a process into a new scope, which ends with it.
func askForScope(pid int) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), systemdTimeout)
	defer cancel()
	unit := "axsync-" + strings.ToLower(rand.Text()[:10]) + ".scope"
	output, err := exec.CommandContext(ctx, "busctl", ownManager(), "call", "org.freedesktop.systemd1", "/org/freedesktop/systemd1",
		"org.freedesktop.systemd1.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", "4",
		"Description", "s", "axsync's tasks", "Delegate", "b", "true", "CollectMode", "s", "inactive-or-failed",
		"PIDs", "au", "1", strconv.Itoa(pid), "0").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("systemd gave the runtime no cgroup (%s); start it in a login session, or as a service with Delegate=yes",
			cmp.Or(string(bytes.TrimSpace(output)), err.Error()))
	}
	for {
		if dir, err := cgroupOf(pid); err != nil || filepath.Base(dir) == unit {
			return dir, err
		}
		if parallel.Pause(ctx, 5*time.Millisecond) != nil {
			return "", errors.New("systemd did not start " + unit)
		}
	}
}

func enableControllers(dir string, members []int) (enabled []string, err error) {
	available, err := os.ReadFile(filepath.Join(dir, "cgroup.controllers"))
	if err != nil {
		return nil, err
	}
	enabled = slices.DeleteFunc([]string{"cpu", "memory", "pids"}, func(controller string) bool {
		return !slices.Contains(strings.Fields(string(available)), controller)
	})
	if !slices.Contains(enabled, "memory") || !slices.Contains(enabled, "pids") {
		return nil, fmt.Errorf("the memory and pids controllers are not delegated to %s", dir)
	}
	if err := os.MkdirAll(filepath.Join(dir, ownCgroup), 0o755); err != nil {
		return nil, err
	}
	for _, pid := range members {
		if err := setCgroup(filepath.Join(dir, ownCgroup), "cgroup.procs", strconv.Itoa(pid)); err != nil {
			return nil, err
		}
	}
	return enabled, setCgroup(dir, "cgroup.subtree_control", "+"+strings.Join(enabled, " +"))
}

// limit sets a sandbox's limits in its cgroup, dir, and opens the file by which its init joins.
func (c cgroups) limit(dir string, spec Spec) (*os.File, error) {
	// The task reads its limits there, perhaps as another user.
	err := errors.Join(os.Chmod(dir, 0o755), setCgroup(dir, "pids.max", strconv.Itoa(inside.MaxProcesses)))
	if spec.CPUMillis > 0 && c.hasCPU {
		quota := max(spec.CPUMillis*cpuPeriodMicros/1000, minCPUQuotaMicros)
		err = errors.Join(err, setCgroup(dir, "cpu.max", fmt.Sprint(quota, cpuPeriodMicros)))
	}
	if spec.MemoryBytes > 0 {
		err = errors.Join(err, setCgroup(dir, launch.MemoryLimitFile, strconv.FormatInt(spec.MemoryBytes, 10)))
		_ = setCgroup(dir, "memory.swap.max", "0") // absent where swap is not counted
	}
	if err != nil {
		return nil, err
	}
	return os.OpenFile(filepath.Join(dir, "cgroup.procs"), os.O_WRONLY, 0)
}

func setCgroup(dir, file, value string) error {
	return os.WriteFile(filepath.Join(dir, file), []byte(value), 0o644)
}
