package cli

import (
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/sync"
)

// portPair has the local port 0 for any that is free.
type portPair struct{ local, remote int }

func (a *app) tunnelCommand() *cobra.Command {
	var wake bool
	command := &cobra.Command{
		Use:   "tunnel TASK [[LOCAL:]PORT...]",
		Short: "Reach a task's ports from this machine",
		Long: "Listens on 127.0.0.1 and passes each connection to the task, until interrupted.\n" +
			"With no port, it takes the listeners of the task's Gateway. LOCAL 0 picks a free port.",
		Example: "  axsync tunnel docs-server 9000:8080 --local",
		Args:    cobra.MinimumNArgs(1),
		RunE: a.connected(func(ctx context.Context, target sync.Target, args []string) error {
			return a.tunnel(ctx, target, args, wake)
		}),
	}
	wakeFlag(command, &wake)
	return a.withTarget(command)
}

func (a *app) tunnel(ctx context.Context, target sync.Target, args []string, wake bool) error {
	named := 1
	if len(a.labels) > 0 {
		named = 0
	} else if len(args) > 1 && args[0] == "task" && strings.Trim(args[1], "0123456789:") != "" {
		named = 2
	}
	task, err := a.reach(ctx, target, args[:named])
	if err != nil {
		return err
	}
	pairs, err := parsePorts(args[named:])
	if len(args) == named {
		pairs, err = gatewayPorts(ctx, target, task)
	}
	if err != nil {
		return err
	}
	if err := task.mayAsk(wake); err != nil {
		return err
	}
	listeners := make([]net.Listener, len(pairs))
	for i, pair := range pairs {
		if pair.remote == launch.MetadataPort {
			return fmt.Errorf("port %d serves the task's metadata, with its env values, to the task alone", pair.remote)
		}
		if listeners[i], err = net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(pair.local)); err != nil {
			return fmt.Errorf("%w; choose another local port with LOCAL:%d", err, pair.remote)
		}
		defer listeners[i].Close()
	}
	group, serving := errgroup.WithContext(ctx)
	for i, listener := range listeners {
		fmt.Fprintf(a.stdout, "%s -> %s/%s:%d\n", listener.Addr(), task.Atespace, task.Name, pairs[i].remote)
		context.AfterFunc(serving, func() { _ = listener.Close() })
		group.Go(func() error {
			for {
				client, err := listener.Accept()
				if err != nil {
					return err
				}
				go func() {
					if err := carry(serving, target, task, client.(*net.TCPConn), pairs[i].remote, wake); err != nil {
						a.say("port %d: %v", pairs[i].remote, err)
					}
				}()
			}
		})
	}
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

func parsePorts(args []string) ([]portPair, error) {
	var pairs []portPair
	for _, arg := range args {
		localText, remoteText, both := strings.Cut(arg, ":")
		if !both {
			remoteText = localText
		}
		local, localErr := strconv.ParseUint(localText, 10, 16)
		remote, remoteErr := strconv.ParseUint(remoteText, 10, 16)
		if localErr != nil || remoteErr != nil || remote == 0 {
			return nil, fmt.Errorf("%q is not PORT or LOCAL:PORT, with ports up to 65535", arg)
		}
		pairs = append(pairs, portPair{int(local), int(remote)})
	}
	return pairs, nil
}

func gatewayPorts(ctx context.Context, target sync.Target, task reachedTask) ([]portPair, error) {
	key := manifest.Key{Kind: manifest.KindGateway, Atespace: task.Atespace, Name: task.Task.Gateway}
	records, err := target.State.Lookup(ctx, task.owner, []manifest.Key{key})
	if err != nil {
		return nil, err
	}
	if records[key] == nil || len(records[key].Shared.Listeners) == 0 {
		return nil, fmt.Errorf("%s has no Gateway with listeners; give a port", task.Key)
	}
	var pairs []portPair
	for _, listener := range records[key].Shared.Listeners {
		pairs = append(pairs, portPair{listener.Port, listener.Port})
	}
	return pairs, nil
}

// carry looks at the task again, since it may have been suspended while the tunnel was open.
func carry(ctx context.Context, target sync.Target, task reachedTask, client *net.TCPConn, port int, wake bool) error {
	defer client.Close()
	if err := task.readActor(ctx, target); err != nil {
		return err
	}
	if err := task.mayAsk(wake); err != nil {
		return err
	}
	remote, err := target.Router.Connect(ctx, task.Key, port, !task.actor.IsUp())
	if err != nil {
		return err
	}
	defer remote.Close()
	go func() {
		if _, err := io.Copy(remote, client); err != nil || remote.CloseWrite() != nil {
			_ = remote.Close()
		}
	}()
	_, _ = io.Copy(client, remote) // either side may hang up
	return nil
}
