// Package sandbox runs a task's processes in Linux namespaces, without root.
//
// Three kinds of process take part, all of them this binary. The daemon holds a Host. One
// supervisor, PID 1 of a namespace that contains every sandbox, starts them and makes
// sockets in them; it exits when the daemon does, and the kernel then ends the rest. Each
// sandbox begins as an init, which is package inside.
package sandbox

import "net"

const (
	// HostImage stands for the host's system directories, read-only.
	HostImage = "axsync.local/host@sha256:" + noDigest
	// RunnerImage is for a Mount: a directory with this binary as ax-task-runner.
	RunnerImage = "axsync.local/runner@sha256:" + noDigest

	noDigest = "0000000000000000000000000000000000000000000000000000000000000000"
)

// Addresses in a sandbox that has an Egress. Its DNS must hand out neither.
const (
	// DNSAddress is the name server in the sandbox's resolv.conf.
	DNSAddress = "192.0.2.53"
	// OwnAddress is the source of the sandbox's outgoing connections.
	OwnAddress = "192.0.2.2"
)

// Spec describes one start of a sandbox.
type Spec struct {
	// Dir is scratch space that no other running sandbox uses. The writable root lives in
	// its subdirectory "rootfs" and is thrown away when the sandbox ends.
	Dir      string
	Hostname string
	// Image is HostImage or a reference with a digest.
	Image string
	// Command becomes PID 1. When empty, it is the image's ENTRYPOINT and CMD.
	Command []string
	// Env holds NAME=VALUE entries, which win over the image's. Those win over DefaultEnv.
	Env, DefaultEnv []string
	Mounts          []Mount
	// CPUMillis and MemoryBytes are limits; zero means none. See Sandbox.Unenforced.
	CPUMillis, MemoryBytes int64
	// RefusesOwners fails root's calls that change an owner or its own user, which otherwise succeed.
	RefusesOwners bool
	// Egress is the only way out. With nil there is none.
	Egress Egress
}

// Mount shows either a directory of the host or an image at Path.
//
// When the runtime is started by root, tasks run as nobody, and everything in a HostDir is
// given to that user. An image is always read-only.
type Mount struct {
	Path, HostDir, Image string
	ReadOnly             bool
}

// Egress answers a sandbox's traffic. The sockets exist before PID 1 does. Each method is
// called once, in its own goroutine, and must return when its socket is closed, which
// happens when the sandbox ends. Closing accepted connections is up to the Egress.
type Egress interface {
	// ServeDNS receives the UDP packets sent to port 53 of any outside address.
	ServeDNS(net.PacketConn)
	// ServeTCP receives the connections to any port of any outside IPv4 address. LocalAddr
	// is the *net.TCPAddr that the task dialled, so DNS over TCP shows as DNSAddress:53.
	// The connections have a CloseWrite method.
	ServeTCP(net.Listener)
}
