package sandbox

import (
	"slices"
	"sync"

	seccomp "github.com/elastic/go-seccomp-bpf"
	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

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

// filters has the seccomp program of a sandbox, by whether the ownerCalls succeed there.
var filters = map[bool]func() ([]unix.SockFilter, error){
	false: sync.OnceValues(func() ([]unix.SockFilter, error) { return assembleFilter(false) }),
	true:  sync.OnceValues(func() ([]unix.SockFilter, error) { return assembleFilter(true) }),
}

func assembleFilter(fakesOwners bool) ([]unix.SockFilter, error) {
	instructions, err := callFilter(fakesOwners)
	if err != nil {
		return nil, err
	}
	raw, err := bpf.Assemble(instructions)
	filter := make([]unix.SockFilter, len(raw))
	for i, instruction := range raw {
		filter[i] = unix.SockFilter{Code: instruction.Op, Jt: instruction.Jt, Jf: instruction.Jf, K: instruction.K}
	}
	return filter, err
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
