package sandbox

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/axsync/axsync/internal/runtime/sandbox/inside"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/launch"
)

func TestWhatATaskSees(t *testing.T) {
	t.Setenv("HOST_SECRET", "swordfish")
	leaked, err := unix.Open(t.TempDir(), unix.O_RDONLY, 0)
	testbed.Check(t, err)
	defer unix.Close(leaked)
	bundle := t.TempDir()
	testbed.Check(t, os.WriteFile(filepath.Join(bundle, "ca"), []byte("trusted"), 0o600))
	spec := runnerSpec(t)
	spec.Env = []string{"A=1", "HOME=/workspace"}
	spec.Mounts = append(spec.Mounts, Mount{Path: launch.TrustBundleDir, HostDir: bundle, ReadOnly: true})
	s := startRunner(t, openHost(t, "/usr/share"), spec)

	for _, c := range []struct{ behaviour, script, want string }{
		{"its own host name", "hostname", "triage"},
		{"only the given environment", `tr '\0' ' ' </proc/1/environ`, "PATH=" + defaultPath + " HOME=/workspace USER=agent A=1"},
		{"none of the daemon's descriptors", "ls /proc/self/fd | xargs", "0 1 2 3"},
		{"none of the host's private places", "ls -d /sys/class /etc/shadow /etc/ssl/private /etc/gitconfig /etc/npmrc /etc/maven/settings.xml /var/lib/dpkg 2>/dev/null; find /tmp /root /home -mindepth 1", "/home/agent"},
		{"nothing in a hidden directory below a shown one", "ls -A /usr/share", ""},
		{"an ordinary user with a home", `touch /home/agent/a && id -u && id -gn && stat -c %U /workspace`, "1000\nagent\nagent"},
		{"how many processors there are", "grep -c '^[0-9]' /sys/devices/system/cpu/possible", "1"},
		{"only its own processes", "set -- /proc/[0-9]*; echo $#", "2"},
		{"a writable root", "mkdir /.agents /run/ax && ln -s /workspace /link && echo ok", "ok"},
		{"a read-only volume", "cat " + launch.TrustBundleDir + "/ca", "trusted"},
		{"few devices", "ls /dev | xargs", "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero"},
		{"working devices", "echo >/dev/null && echo >/dev/shm/x && echo >/proc/1/fd/2 && : </dev/ptmx && echo ok", "ok"},
		{"masked parts of /proc", "cat /proc/cmdline /proc/kallsyms 2>/dev/null | wc -c", "0"},
		{"no capability", "grep ^Cap /proc/1/status | cut -f2 | sort -u", "0000000000000000"},
		{"no new privileges, and a filter", "grep -E '^(NoNewPrivs|Seccomp):' /proc/1/status | cut -f2 | xargs", "1 2"},
		{"a limit on processes", "awk '/processes/ {print ($4 <= 4096)}' /proc/1/limits", "1"},
	} {
		t.Run(c.behaviour, func(t *testing.T) { wantEqual(t, ask(t, s, "sh", c.script), c.want) })
	}
	for _, path := range []string{"/usr", launch.RunnerPath, "/proc/1/exe", launch.TrustBundleDir, "/proc/sys", "/dev/null"} {
		t.Run("it cannot alter "+path, func(t *testing.T) {
			wantPart(t, ask(t, s, "sh", "chmod u+r "+path), "Read-only file system")
		})
	}
	for call, want := range map[string]syscall.Errno{"keyctl": unix.EPERM, "vsock": unix.EPERM, "userns": unix.ENOSPC} {
		t.Run("it is refused "+call, func(t *testing.T) { wantPart(t, ask(t, s, "call", call), want.Error()) })
	}
	t.Run("it is never the host's root", func(t *testing.T) {
		ask(t, s, "sh", "touch /workspace/mine")
		info, err := os.Stat(filepath.Join(spec.Mounts[1].HostDir, "mine"))
		testbed.Check(t, err)
		if info.Sys().(*syscall.Stat_t).Uid == 0 {
			t.Error("the task's file belongs to root")
		}
	})
	t.Run("no network without an Egress", func(t *testing.T) {
		wantPart(t, ask(t, s, "tcp", DNSAddress+":53"), "network is unreachable")
	})
}

// echoEgress answers each connection with the address that was dialled.
type echoEgress struct{ ended chan struct{} }

func (e echoEgress) ServeDNS(conn net.PacketConn) {
	for {
		_, from, err := conn.ReadFrom(make([]byte, 512))
		if err != nil {
			e.ended <- struct{}{}
			return
		}
		_, _ = conn.WriteTo([]byte("answer"), from)
	}
}

func (e echoEgress) ServeTCP(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			e.ended <- struct{}{}
			return
		}
		_, _ = conn.Read(make([]byte, 100))
		fmt.Fprint(conn, conn.LocalAddr())
		_ = conn.Close()
	}
}

func TestEgress(t *testing.T) {
	onHost, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Check(t, err)
	defer onHost.Close()
	egress := echoEgress{make(chan struct{}, 2)}
	spec := runnerSpec(t)
	spec.Egress = egress
	s := startRunner(t, openHost(t), spec)

	for _, c := range []struct{ behaviour, network, address, want string }{
		{"an outside connection tells its address", "tcp", "198.51.100.7:8443", "198.51.100.7:8443"},
		{"an outside port 80 is not the task's own", "tcp", "203.0.113.9:80", "203.0.113.9:80"},
		{"DNS is answered", "udp", DNSAddress + ":53", "answer"},
		{"DNS over TCP arrives", "tcp", DNSAddress + ":53", DNSAddress + ":53"},
		{"other UDP is refused", "udp", "198.51.100.7:443", "operation not permitted"},
		{"IPv6 fails at once", "tcp", "[2001:db8::1]:443", "failed: dial"},
		{"the task's server answers on loopback", "tcp", "127.0.0.1:80", "HTTP/1.1"},
		{"the task's server answers on its own address", "tcp", OwnAddress + ":80", "HTTP/1.1"},
		{"the host's loopback is out of reach", "tcp", onHost.Addr().String(), "connection refused"},
		{"the listener cannot be dialled directly", "tcp", fmt.Sprint("127.0.0.1:", inside.EgressPort), "failed: "},
	} {
		t.Run(c.behaviour, func(t *testing.T) { wantPart(t, ask(t, s, c.network, c.address), c.want) })
	}
	testbed.Check(t, s.Stop(t.Context()))
	<-egress.ended
	<-egress.ended
}
