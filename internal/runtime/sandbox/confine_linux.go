package sandbox

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"unsafe"

	seccomp "github.com/elastic/go-seccomp-bpf"
	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// maxProcesses bounds the processes and threads of one sandbox.
const maxProcesses = 4096

// deniedCalls reach parts of the kernel that namespaces do not divide, or that no task needs.
var deniedCalls = []string{
	"acct", "add_key", "bpf", "chroot", "clock_settime", "delete_module", "fanotify_init", "finit_module",
	"fsconfig", "fsmount", "fsopen", "fspick", "init_module", "io_uring_enter", "io_uring_register",
	"io_uring_setup", "ioperm", "iopl", "kexec_file_load", "kexec_load", "keyctl", "lookup_dcookie",
	"modify_ldt", "mount", "mount_setattr", "move_mount", "open_by_handle_at", "open_tree",
	"perf_event_open", "pivot_root", "quotactl", "quotactl_fd", "reboot", "request_key", "setns",
	"settimeofday", "swapoff", "swapon", "syslog", "umount2", "uselib", "userfaultfd", "vhangup",
}

// ownerCalls succeed for root and do nothing. A sandbox has one user, so the kernel would refuse
// them, and archivers and package managers would give up.
var ownerCalls = []string{
	"chown", "fchown", "fchownat", "lchown",
	"setgid", "setgroups", "setregid", "setresgid", "setresuid", "setreuid", "setuid",
}

// socketFamilies are those that a network namespace confines. AF_VSOCK, for one, is not.
var socketFamilies = []uint64{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK}

// confine takes every privilege from this thread, for good.
func confine(fakesOwners bool) error {
	if err := limitProcesses(); err != nil {
		return fmt.Errorf("limiting processes: %w", err)
	}
	if err := dropCapabilities(); err != nil {
		return fmt.Errorf("dropping capabilities: %w", err)
	}
	if err := seccomp.SetNoNewPrivs(); err != nil {
		return fmt.Errorf("refusing new privileges: %w", err)
	}
	if err := filterCalls(fakesOwners); err != nil {
		return fmt.Errorf("loading the seccomp filter: %w", err)
	}
	return nil
}

// limitProcesses needs no cgroup: since Linux 5.14 each user namespace has its own count.
func limitProcesses() error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NPROC, &limit); err != nil {
		return err
	}
	most := min(limit.Max, maxProcesses)
	return unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: most, Max: most})
}

func dropCapabilities() error {
	for capability := uintptr(0); ; capability++ {
		err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
		if errors.Is(err, unix.EINVAL) { // past the kernel's last one
			break
		}
		if err != nil {
			return err
		}
	}
	var none [2]unix.CapUserData
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
}

func filterCalls(fakesOwners bool) error {
	instructions, err := callFilter(fakesOwners)
	if err != nil {
		return err
	}
	raw, err := bpf.Assemble(instructions)
	if err != nil {
		return err
	}
	filter := make([]unix.SockFilter, len(raw))
	for i, instruction := range raw {
		filter[i] = unix.SockFilter{Code: instruction.Op, Jt: instruction.Jt, Jf: instruction.Jf, K: instruction.K}
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return os.NewSyscallError("seccomp", errno)
	}
	return nil
}

func callFilter(fakesOwners bool) ([]bpf.Instruction, error) {
	native, err := arch.GetInfo("")
	if err != nil {
		return nil, err
	}
	var otherFamily seccomp.ArgumentConditions
	for _, family := range socketFamilies {
		otherFamily = append(otherFamily, seccomp.Condition{Argument: 0, Operation: seccomp.NotEqual, Value: family})
	}
	policy := seccomp.Policy{DefaultAction: seccomp.ActionAllow, Syscalls: []seccomp.SyscallGroup{{
		Action: seccomp.ActionErrno,
		Names: slices.DeleteFunc(slices.Clone(deniedCalls), func(name string) bool {
			_, exists := native.SyscallNames[name]
			return !exists
		}),
		NamesWithCondtions: []seccomp.NameWithConditions{{Name: "socket", Conditions: otherFamily}},
	}}}
	instructions, err := policy.Assemble()
	// The library gives the default action to another architecture's calls, which would let
	// 32-bit ones past the list.
	const numberOffset, architectureOffset = 0, 4
	first := []bpf.Instruction{
		bpf.LoadAbsolute{Off: architectureOffset, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(native.ID), SkipTrue: 1},
		bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS},
		bpf.LoadAbsolute{Off: numberOffset, Size: 4},
	}
	for _, name := range ownerCalls {
		if number, exists := native.SyscallNames[name]; exists && fakesOwners {
			// An errno of 0 is success, which the library cannot express.
			first = append(first, bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(number), SkipFalse: 1}, bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO})
		}
	}
	return append(first, instructions...), err
}
