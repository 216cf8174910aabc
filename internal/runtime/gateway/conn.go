package gateway

import (
	"context"
	"net"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/axsync/axsync/egress"
)

// conn is a connection to a task or to an upstream. It ends with its sandbox at the latest.
type conn struct {
	net.Conn
	// unread was taken from the socket to see what it carries, and is read again first.
	unread []byte

	mu      sync.Mutex
	closed  bool
	onClose []func()
}

// adopt takes over raw, and the place in limit that the caller acquired for it.
func (l *Link) adopt(raw net.Conn, limit *semaphore.Weighted) *conn {
	c := &conn{Conn: raw}
	stop := context.AfterFunc(l.life, func() { _ = c.Close() })
	c.whenClosed(func() {
		stop()
		limit.Release(1)
	})
	return c
}

func (c *conn) whenClosed(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		do()
	} else {
		c.onClose = append(c.onClose, do)
	}
}

// lease has c aborted as soon as it is no longer valid, and reports whether it is now.
func (c *conn) lease(a *actor, valid func(egress.Policy) bool) bool {
	release, ok := a.lease(valid, c.abort)
	if ok {
		c.whenClosed(release)
	}
	return ok
}

func (c *conn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

func (c *conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil
	}
	c.closed = true
	err := c.Conn.Close()
	for _, do := range c.onClose {
		do()
	}
	return err
}

// CloseWrite passes on the end of one direction.
func (c *conn) CloseWrite() error { return closeWrite(c.Conn) }

func closeWrite(c net.Conn) error {
	if half, ok := c.(halfCloser); ok {
		return half.CloseWrite()
	}
	return c.Close()
}

type halfCloser interface{ CloseWrite() error }

// abort resets, so that the kernel sends nothing more and a cut reply does not look whole.
func (c *conn) abort() {
	_ = setLinger(c.Conn, 0)
	_ = c.Close()
}

func setLinger(c net.Conn, seconds int) error {
	if tcp, ok := c.(interface{ SetLinger(int) error }); ok {
		return tcp.SetLinger(seconds)
	}
	return nil
}

// handoff is a listener of connections that have been accepted and looked at.
type handoff struct {
	conns chan net.Conn
	life  context.Context
}

func (h handoff) give(c net.Conn) {
	select {
	case h.conns <- c:
	case <-h.life.Done():
	}
}

func (h handoff) Accept() (net.Conn, error) {
	select {
	case c := <-h.conns:
		return c, nil
	case <-h.life.Done():
		return nil, net.ErrClosed
	}
}

func (handoff) Close() error   { return nil }
func (handoff) Addr() net.Addr { return &net.TCPAddr{} }
