package process

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
)

// Ignores reports whether the process, and every other in its group, has set a signal to be ignored.
func (p *Process) Ignores(number syscall.Signal) bool {
	all, _ := procfs.AllProcs()
	for _, other := range all {
		stat, err := other.Stat()
		if err != nil || stat.PGRP != p.pid {
			continue
		}
		if ignored, alive := ignoredSignals(other.PID); alive && ignored&(1<<(number-1)) == 0 {
			return false
		}
	}
	ignored, _ := ignoredSignals(p.pid)
	return ignored&(1<<(number-1)) != 0
}

func ignoredSignals(pid int) (mask uint64, alive bool) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "\nSigIgn:\t")
	digits, _, _ := strings.Cut(rest, "\n")
	mask, _ = strconv.ParseUint(digits, 16, 64)
	return mask, err == nil
}
