package testbed

import (
	"strconv"
	"syscall"
	"testing"
)

// Port reserves a TCP port until the test ends, for a server on 127.0.0.1 that must be told its port.
// A socket stays bound to it and never listens. So the kernel gives the port to nobody who asks
// for any, and still lets a server that sets SO_REUSEADDR take it, as Go's and Redis do.
func Port(t testing.TB) string {
	t.Helper()
	syscall.ForkLock.RLock()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(socket)
	}
	syscall.ForkLock.RUnlock()
	Check(t, err)
	t.Cleanup(func() { _ = syscall.Close(socket) })
	// It is bound first, since with the option the kernel may choose a port that another such socket has.
	Check(t, syscall.Bind(socket, &syscall.SockaddrInet4{}))
	Check(t, syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	address, err := syscall.Getsockname(socket)
	Check(t, err)
	return strconv.Itoa(address.(*syscall.SockaddrInet4).Port)
}
