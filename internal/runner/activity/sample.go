// Package activity watches, through /proc, what a task's processes do.
package activity

import (
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

// Linux's numbers for the states of a TCP socket, and its unit of CPU time in /proc.
const (
	established = 1
	connecting  = 2
	listening   = 10
	tick        = 10 * time.Millisecond
)

// sample covers the descendants of this process.
type sample struct {
	// cpu includes the processes that have ended.
	cpu     time.Duration
	sockets []socket
	// dials counts the TCP connections that were opened from the sandbox.
	dials float64
}

type socket struct {
	state         uint64
	local, remote netip.AddrPort
}

func takeSample() (sample, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return sample{}, err
	}
	result := sample{dials: countDials()}
	children, stats := map[int][]procfs.Proc{}, map[int]procfs.ProcStat{}
	for _, process := range all {
		if stat, err := process.Stat(); err == nil {
			children[stat.PPID], stats[process.PID] = append(children[stat.PPID], process), stat
		}
	}
	self := stats[os.Getpid()]
	result.cpu = time.Duration(self.CUTime+self.CSTime) * tick
	inodes := map[uint64]bool{}
	for queue := children[os.Getpid()]; len(queue) > 0; queue = append(queue[1:], children[queue[0].PID]...) {
		stat := stats[queue[0].PID]
		result.cpu += time.Duration(int(stat.UTime+stat.STime)+stat.CUTime+stat.CSTime) * tick
		targets, _ := queue[0].FileDescriptorTargets() // it may have ended
		for _, target := range targets {
			if text, isSocket := strings.CutPrefix(target, "socket:["); isSocket {
				inode, _ := strconv.ParseUint(strings.TrimSuffix(text, "]"), 10, 64)
				inodes[inode] = true
			}
		}
	}
	if len(inodes) > 0 {
		result.sockets, err = tcpSockets(inodes)
	}
	return result, err
}

// countDials is 0 where the kernel does not count.
func countDials() float64 {
	self, err := procfs.Self()
	if err != nil {
		return 0
	}
	counters, _ := self.Snmp()
	if counters.ActiveOpens == nil {
		return 0
	}
	return *counters.ActiveOpens
}

func tcpSockets(inodes map[uint64]bool) ([]socket, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return nil, err
	}
	var sockets []socket
	//nolint:staticcheck // the advised netlink interface is missing in gVisor
	for _, read := range []func() (procfs.NetTCP, error){proc.NetTCP, proc.NetTCP6} {
		lines, err := read()
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, line := range lines {
			if inodes[line.Inode] {
				sockets = append(sockets, socket{line.St, addressOf(line.LocalAddr, line.LocalPort), addressOf(line.RemAddr, line.RemPort)})
			}
		}
	}
	return sockets, nil
}

func addressOf(ip []byte, port uint64) netip.AddrPort {
	address, _ := netip.AddrFromSlice(ip)
	return netip.AddrPortFrom(address.Unmap(), uint16(port))
}

// isConnected leaves out connections among the task's own processes.
func (s sample) isConnected() bool {
	own := map[netip.AddrPort]bool{}
	for _, socket := range s.sockets {
		own[socket.local] = true
	}
	return slices.ContainsFunc(s.sockets, func(socket socket) bool {
		return (socket.state == established || socket.state == connecting) && !own[socket.remote]
	})
}

// Listeners returns, for each TCP port on which a process of the task listens, an address to dial.
func Listeners() (map[uint16]netip.AddrPort, error) {
	now, err := takeSample()
	listeners := map[uint16]netip.AddrPort{}
	for _, socket := range now.sockets {
		if socket.state == listening {
			listeners[socket.local.Port()] = socket.local
		}
	}
	return listeners, err
}
