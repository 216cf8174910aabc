package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	cgroupMount = "/sys/fs/cgroup"
	// The daemon moves here, since a cgroup that limits its children may hold no process.
	daemonCgroup = "axsync-daemon"

	cpuPeriodMicros   = 100_000
	minCPUQuotaMicros = 1000
)

// claimCgroup returns the cgroup below which each sandbox gets its own, or why there is none.
func claimCgroup() (string, error) {
	dir, err := delegatedCgroup()
	if err == nil {
		err = enableControllers(dir)
	}
	if err != nil {
		return "", fmt.Errorf("CPU and memory limits are not enforced: %w", err)
	}
	return dir, nil
}

func delegatedCgroup() (string, error) {
	if _, err := os.Stat(filepath.Join(cgroupMount, "cgroup.controllers")); err != nil {
		return "", errors.New("this machine does not use cgroup v2")
	}
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", err
	}
	_, own, _ := strings.Cut("\n"+string(membership), "\n0::")
	dir := filepath.Join(cgroupMount, strings.TrimSuffix(strings.TrimSpace(own), "/"+daemonCgroup))
	for _, mark := range []string{"user.delegate", "trusted.delegate"} {
		if _, err := unix.Getxattr(dir, mark, nil); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the runtime has no cgroup of its own; " +
		"start it with `systemd-run --user --scope -p Delegate=yes axsync local serve`")
}

func enableControllers(dir string) error {
	available, err := os.ReadFile(filepath.Join(dir, "cgroup.controllers"))
	if err != nil {
		return err
	}
	for _, controller := range []string{"cpu", "memory", "pids"} {
		if !slices.Contains(strings.Fields(string(available)), controller) {
			return fmt.Errorf("the %s controller is not delegated to %s", controller, dir)
		}
	}
	if err := os.MkdirAll(filepath.Join(dir, daemonCgroup), 0o755); err != nil {
		return err
	}
	if err := setCgroup(filepath.Join(dir, daemonCgroup), "cgroup.procs", "0"); err != nil {
		return err
	}
	if err := setCgroup(dir, "cgroup.subtree_control", "+cpu +memory +pids"); err != nil {
		return fmt.Errorf("the runtime must be alone in its cgroup: %w", err)
	}
	return nil
}

// limitCgroup sets a sandbox's limits and opens the file by which its init joins.
func limitCgroup(dir string, spec Spec) (*os.File, error) {
	err := setCgroup(dir, "pids.max", strconv.Itoa(maxProcesses))
	if spec.CPUMillis > 0 {
		quota := max(spec.CPUMillis*cpuPeriodMicros/1000, minCPUQuotaMicros)
		err = errors.Join(err, setCgroup(dir, "cpu.max", fmt.Sprint(quota, cpuPeriodMicros)))
	}
	if spec.MemoryBytes > 0 {
		err = errors.Join(err, setCgroup(dir, "memory.max", strconv.FormatInt(spec.MemoryBytes, 10)))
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
