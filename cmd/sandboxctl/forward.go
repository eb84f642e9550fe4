package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
)

// portPair joins a port on the host's loopback, or with zero any free one, to a port in a sandbox.
type portPair struct{ local, remote int }

func parsePortPair(word string) (portPair, error) {
	localText, remoteText, found := strings.Cut(word, ":")
	if !found {
		remoteText = localText
	}
	local, localErr := strconv.ParseUint(localText, 10, 16)
	remote, remoteErr := strconv.ParseUint(remoteText, 10, 16)
	if localErr != nil || remoteErr != nil || remote == 0 {
		return portPair{}, fmt.Errorf("%q is not PORT or LOCAL:PORT, with ports up to 65535; the address is always 127.0.0.1", word)
	}
	return portPair{int(local), int(remote)}, nil
}

func forwardCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use: "forward ID [LOCAL:]PORT...", Short: "Reach a sandbox's ports from the host's loopback, until Ctrl-C",
		Example: "  sandboxctl forward web 8000\n  sandboxctl forward web 0:8000    # any free local port",
		Args:    operands(2, unbounded), ValidArgsFunction: g.completeSandboxes(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			pairs := make([]portPair, len(args)-1)
			for i := range pairs {
				if pairs[i], err = parsePortPair(args[i+1]); err != nil {
					return err
				}
			}
			return forward(cmd, g.client(), args[0], pairs)
		},
	}
}

func forward(cmd *cobra.Command, c *client.Client, name string, pairs []portPair) error {
	sandbox, err := c.Get(cmd.Context(), name)
	if err != nil {
		return err
	} else if sandbox.EndReason != "" {
		return fmt.Errorf("the sandbox has ended (%s)", sandbox.EndReason)
	}
	listeners := make([]*net.TCPListener, len(pairs))
	for i, pair := range pairs {
		if listeners[i], err = net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: pair.local}); err != nil {
			return fmt.Errorf("%w; 0:%d takes any free port", err, pair.remote)
		}
		defer listeners[i].Close()
	}
	for i, pair := range pairs {
		if err := display.Say(cmd.OutOrStdout(), "%s -> %s:%d", listeners[i].Addr(), name, pair.remote); err != nil {
			return err
		}
	}

	work, ctx := errgroup.WithContext(cmd.Context())
	work.Go(func() error { return awaitEnd(ctx, c, sandbox.ID) })
	for i, listener := range listeners {
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		work.Go(func() error {
			for {
				near, err := listener.AcceptTCP()
				if err != nil {
					return err
				}
				work.Go(func() error {
					defer near.Close()
					if far, err := c.DialPort(ctx, sandbox.ID, pairs[i].remote); err == nil {
						relay(ctx, near, far)
					} else if ctx.Err() == nil {
						display.Warn(cmd.ErrOrStderr(), "%v", err) // the server may yet start
					}
					return nil
				})
			}
		})
	}
	return work.Wait()
}

// awaitEnd returns why a sandbox can no longer be reached. It follows the
// events, since asking for the sandbox would keep it from going idle.
func awaitEnd(ctx context.Context, c *client.Client, id string) error {
	for event, err := range c.Events(ctx, client.EventOptions{Follow: true, SandboxID: id}) {
		if err != nil {
			return err
		} else if event.Type == api.EventSandboxCleanup {
			break
		}
	}
	sandbox, err := c.Get(ctx, id)
	if err != nil {
		return err
	}
	return fmt.Errorf("the sandbox has ended (%s)", sandbox.EndReason)
}

// relay copies both ways until both have ended, passing on a half-close, and closes both sides.
func relay(ctx context.Context, a, b client.PortConn) {
	closeBoth := func() { _, _ = a.Close(), b.Close() }
	defer closeBoth()
	defer context.AfterFunc(ctx, closeBoth)()
	pass := func(to, from client.PortConn) {
		if _, err := io.Copy(to, from); err != nil || to.CloseWrite() != nil {
			closeBoth()
		}
	}
	var other sync.WaitGroup
	other.Go(func() { pass(a, b) })
	pass(b, a)
	other.Wait()
}
