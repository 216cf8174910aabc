package sandbox

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Dial connects to 127.0.0.1:port inside the sandbox.
func (s *Sandbox) Dial(ctx context.Context, port int) (net.Conn, error) {
	return s.dial(ctx, [4]byte{127, 0, 0, 1}, port)
}

// DialFromOutside connects to OwnAddress, and so misses a server that listens on loopback only.
func (s *Sandbox) DialFromOutside(ctx context.Context, port int) (net.Conn, error) {
	return s.dial(ctx, netip.MustParseAddr(OwnAddress).As4(), port)
}

func (s *Sandbox) dial(ctx context.Context, address [4]byte, port int) (net.Conn, error) {
	if port < 1 || port > math.MaxUint16 {
		return nil, fmt.Errorf("%d is not a port", port)
	}
	socket, err := s.newSocket()
	if err == nil {
		defer socket.Close()
		err = connect(ctx, socket, &unix.SockaddrInet4{Addr: address, Port: port})
	}
	if err != nil {
		return nil, fmt.Errorf("connecting to port %d of the sandbox: %w", port, err)
	}
	return net.FileConn(socket)
}

func (s *Sandbox) newSocket() (*os.File, error) {
	reply, err := s.request(message{kind: msgSocket})
	if err != nil {
		return nil, err
	}
	if len(reply.files) == 0 {
		return nil, fmt.Errorf("no socket to be had: %s", reply.text)
	}
	return reply.files[0], nil
}

func connect(ctx context.Context, socket *os.File, to unix.Sockaddr) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = socket.SetWriteDeadline(time.Now()) })()
	var outcome error
	err = raw.Write(func(fd uintptr) bool {
		// Asking again tells how the first attempt went.
		outcome = unix.Connect(int(fd), to)
		return !errors.Is(outcome, unix.EINPROGRESS) && !errors.Is(outcome, unix.EALREADY)
	})
	if err != nil {
		return errors.Join(ctx.Err(), err)
	}
	return outcome
}

// serveEgress hands an init's sockets to egress until the sandbox ends.
func (s *Sandbox) serveEgress(egress Egress, sockets []*os.File) error {
	if len(sockets) != 2 {
		return errors.New("the gateway's sockets did not arrive: too many open files")
	}
	listener, err := net.FileListener(sockets[0])
	if err != nil {
		return err
	}
	packets, err := net.FilePacketConn(sockets[1])
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	go egress.ServeTCP(redirectedListener{listener})
	go egress.ServeDNS(packets)
	go func() {
		<-s.done
		_, _ = listener.Close(), packets.Close()
	}()
	return nil
}

type redirectedListener struct{ net.Listener }

type redirectedConn struct {
	*net.TCPConn
	dialled *net.TCPAddr
}

func (c redirectedConn) LocalAddr() net.Addr { return c.dialled }

// Accept drops connections made straight to the listener, which name no outside address.
func (l redirectedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		tcp := conn.(*net.TCPConn)
		if dialled, err := originalDestination(tcp); err == nil && !dialled.IP.IsLoopback() {
			return redirectedConn{tcp, dialled}, nil
		}
		_ = conn.Close()
	}
}

func originalDestination(conn *net.TCPConn) (*net.TCPAddr, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	// x/sys has no call that returns a sockaddr_in, and this one's result is large enough.
	var result *unix.IPv6Mreq
	var optionErr error
	err = raw.Control(func(fd uintptr) {
		result, optionErr = unix.GetsockoptIPv6Mreq(int(fd), unix.SOL_IP, unix.SO_ORIGINAL_DST)
	})
	if err := errors.Join(err, optionErr); err != nil {
		return nil, err
	}
	address := result.Multiaddr
	return &net.TCPAddr{IP: address[4:8], Port: int(binary.BigEndian.Uint16(address[2:4]))}, nil
}
