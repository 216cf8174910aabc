package sandbox

import (
	"errors"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/axsync/axsync/internal/runtime/sandbox/inside"
)

// A message is one of these bytes, then any text, with any descriptors beside it.
const (
	msgStart     = 'S' // to the supervisor, with a sandbox's uid and gid, line, set-up socket and stderr
	msgSocket    = 'N' // on a line: asks for a TCP socket, or brings one
	msgTerminate = 'T' // on a line
	msgKill      = 'K' // on a line
	msgSignalAll = 'A' // on a line: brings a signal's number for every process, or says that it was sent
	msgEnded     = 'X' // on a line, with the reason
	msgNetwork   = 'W' // on a line: asks for loopback, and with any text for the way out; or answers, with the reason of a failure
	msgReady     = inside.Built
	msgFailed    = inside.Failed // with the reason

	maxMessageBytes = 4096
	maxMessageFiles = 3
	// inheritedFD is where a supervisor or an init finds its socket.
	inheritedFD = inside.SetupFD
)

type message struct {
	kind  byte
	text  string
	files []*os.File
}

// socketPair returns our end and the end to hand to another process.
func socketPair(socketType int) (*net.UnixConn, *os.File, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, socketType|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	theirs := os.NewFile(uintptr(fds[1]), "socket")
	ours, err := unixConn(os.NewFile(uintptr(fds[0]), "socket"))
	if err != nil {
		closeAll(theirs)
		return nil, nil, err
	}
	return ours, theirs, nil
}

// unixConn consumes file.
func unixConn(file *os.File) (*net.UnixConn, error) {
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}

// send consumes the message's files.
func send(conn *net.UnixConn, m message) error {
	defer closeAll(m.files...)
	var rights []byte
	if len(m.files) > 0 {
		fds := make([]int, len(m.files))
		for i, file := range m.files {
			fds[i] = int(file.Fd())
		}
		rights = unix.UnixRights(fds...)
	}
	data := append([]byte{m.kind}, m.text...)
	_, _, err := conn.WriteMsgUnix(data[:min(len(data), maxMessageBytes)], rights, nil)
	return err
}

// receive brings fewer files than were sent when this process is out of descriptors.
func receive(conn *net.UnixConn) (message, error) {
	data, control := make([]byte, maxMessageBytes), make([]byte, unix.CmsgSpace(4*maxMessageFiles))
	n, controlLength, _, _, err := conn.ReadMsgUnix(data, control)
	if err != nil {
		return message{}, err
	}
	if n == 0 {
		return message{}, io.EOF
	}
	m := message{kind: data[0], text: string(data[1:n])}
	headers, err := unix.ParseSocketControlMessage(control[:controlLength])
	for _, header := range headers {
		fds, rightsErr := unix.ParseUnixRights(&header)
		err = errors.Join(err, rightsErr)
		for _, fd := range fds {
			m.files = append(m.files, os.NewFile(uintptr(fd), "received"))
		}
	}
	return m, err
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}
