package gateway

import (
	"crypto/tls"
	"errors"
	"io"
	"time"

	"github.com/axsync/axsync/egress"
)

// serveTLS takes over client. Closing it during the handshake is how a denial looks.
func (l *Link) serveTLS(client *conn, serverName string) {
	host, isName := canonicalName(serverName)
	t := target{host, int(dialled(client).Port()), true}
	var err error
	if isName {
		err = l.carryTLS(client, t)
	} else {
		t, err = l.guessTarget(client), namelessTLS
	}
	if refused, ok := errors.AsType[*refusal](err); ok {
		l.actor.deny(t, refused)
	}
	if err != nil {
		_ = client.Close()
	}
}

func (l *Link) carryTLS(client *conn, t target) error {
	rule, refused := l.decide(t)
	if refused != nil {
		return refused
	}
	holds := func(policy egress.Policy) bool { return t.treatedAs(rule, policy) }
	if !client.lease(l.actor, holds) {
		return errRevoked
	}
	if rule.Protocol == egress.HTTPS {
		return l.decrypt(client, t.host)
	}
	return l.passOn(client, t, holds)
}

// passOn joins client to t, unread, until both have ended.
func (l *Link) passOn(client *conn, t target, holds func(egress.Policy) bool) error {
	upstream, err := l.dial(t)
	if err != nil {
		return err
	}
	_ = client.SetDeadline(time.Time{})
	client.whenClosed(upstream.abort)
	passed := l.allowConnection(t)
	defer passed.end()
	defer l.noteCut(passed, holds)
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		passed.sent.Store(relay(upstream, client))
	}()
	passed.received.Store(relay(client, upstream))
	<-sent
	return errors.Join(upstream.Close(), client.Close())
}

func relay(to, from *conn) (bytes int64) {
	bytes, err := io.Copy(to, from)
	if err != nil {
		to.abort()
		from.abort()
		return bytes
	}
	_ = to.CloseWrite()
	return bytes
}

func (l *Link) decrypt(client *conn, host string) error {
	certificate, err := l.gateway.authority.issue(host)
	if err != nil {
		return err
	}
	decrypted := tls.Server(client, &tls.Config{
		Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1", "http/1.0"}, SessionTicketsDisabled: true,
	})
	if err := decrypted.Handshake(); err != nil {
		return err
	}
	_ = client.SetDeadline(time.Time{})
	l.toServer.give(decrypted)
	return nil
}
