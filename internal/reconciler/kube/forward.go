package kube

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"regexp"
	"strings"
)

var (
	serviceAddress = regexp.MustCompile(`^([a-z0-9-]+)\.([a-z0-9-]+)\.svc(?:\.cluster\.local)?:(\d+)$`)
	listening      = regexp.MustCompile(`^Forwarding from (127\.0\.0\.1:\d+) `)
)

type service struct{ name, namespace, port string }

// forward is one run of `kubectl port-forward`, which ends when its pod does.
type forward struct {
	// address is set before ready closes, and failure before ended does.
	ready, ended chan struct{}
	address      string
	failure      error
}

// Dial reaches NAME.NAMESPACE.svc:PORT through a port-forward, and any other address directly.
func (c *Cluster) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if match := serviceAddress.FindStringSubmatch(address); match != nil {
		running, err := c.forwardTo(service{match[1], match[2], match[3]})
		if err != nil {
			return nil, err
		}
		select {
		case <-running.ready:
			address = running.address
		case <-running.ended:
			return nil, running.failure
		case <-ctx.Done():
			return nil, fmt.Errorf("kubectl port-forward to %s did not start in time", address)
		}
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

func (c *Cluster) forwardTo(target service) (*forward, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if running := c.forwards[target]; running != nil {
		return running, nil
	}
	command := c.kubectl(c.life, "port-forward", "--address=127.0.0.1", "--namespace="+target.namespace, "service/"+target.name, ":"+target.port)
	output, input := io.Pipe()
	command.Stdout, command.Stderr = input, input
	if err := command.Start(); err != nil {
		return nil, fmt.Errorf("starting kubectl: %w", err)
	}
	running := &forward{ready: make(chan struct{}), ended: make(chan struct{})}
	c.forwards[target] = running
	c.running.Go(func() { input.CloseWithError(command.Wait()) })
	c.running.Go(func() {
		running.failure = fmt.Errorf("kubectl port-forward to %s/%s: %s", target.namespace, target.name, running.follow(output))
		c.mutex.Lock()
		delete(c.forwards, target)
		c.mutex.Unlock()
		close(running.ended)
	})
	return running, nil
}

// follow reads kubectl's output to its end, and returns the last line, which says why it ended.
func (f *forward) follow(output io.Reader) (last string) {
	for lines := bufio.NewReader(output); ; {
		line, err := lines.ReadString('\n')
		last = cmp.Or(strings.TrimSpace(line), last)
		if match := listening.FindStringSubmatch(line); match != nil && f.address == "" {
			f.address = match[1]
			close(f.ready)
		}
		if err != nil {
			return cmp.Or(last, err.Error())
		}
	}
}
