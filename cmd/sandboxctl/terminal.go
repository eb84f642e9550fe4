package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
)

const ctrlD = 4

// windowSize returns zeros, which mean the default, if none of our streams is a terminal.
func windowSize() (rows, cols uint16) {
	for _, stream := range []*os.File{os.Stdout, os.Stdin, os.Stderr} {
		if width, height, err := term.GetSize(int(stream.Fd())); err == nil {
			return uint16(height), uint16(width)
		}
	}
	return 0, 0
}

// makeRaw passes every key on to the program, Ctrl-C too, until restore is called or ctx ends.
func makeRaw(ctx context.Context) (restore func(), err error) {
	fd := int(os.Stdin.Fd())
	before, err := term.MakeRaw(fd)
	if err != nil {
		return nil, err
	}
	// Else a closed stdout would end this process on the spot, with the terminal still raw.
	pipes := make(chan os.Signal, 1)
	signal.Notify(pipes, syscall.SIGPIPE)
	restore = sync.OnceFunc(func() {
		_ = term.Restore(fd, before)
		signal.Stop(pipes)
	})
	context.AfterFunc(ctx, restore)
	return restore, nil
}

// typeInto sends stdin to a terminal, and then the Ctrl-D that ends its input.
func typeInto(stdin io.Reader, send func(api.Input) error) error {
	midLine := false
	return feed(stdin, func(input api.Input) error {
		if typed := input.StdinBase64; len(typed) > 0 {
			midLine = typed[len(typed)-1] != '\n'
		}
		if input.Close && midLine {
			input.StdinBase64 = append(input.StdinBase64, ctrlD) // within a line, the first only hands the line over
		}
		return send(input)
	})
}

func (p *program) runOnTerminal(cmd *cobra.Command, c *client.Client, id string) (api.Result, error) {
	spec := api.ProcessSpec{Command: p.Command, Tether: true, TTY: true}
	spec.Rows, spec.Cols = windowSize()
	process, err := c.StartProcess(cmd.Context(), id, spec)
	if err != nil {
		return api.Result{}, err
	}
	stdin := cmd.InOrStdin()
	if !p.interactive {
		stdin = strings.NewReader("")
	}
	return p.joinTerminal(cmd, c, id, process.ID, stdin)
}

// joinTerminal joins our own streams and window to a process's terminal, until the process ends or stdin fails.
func (p *program) joinTerminal(cmd *cobra.Command, c *client.Client, id, processID string, stdin io.Reader) (api.Result, error) {
	ctx, stop := context.WithCancelCause(cmd.Context())
	defer stop(nil)
	resizes := make(chan os.Signal, 1)
	resizes <- syscall.SIGWINCH // the terminal may have another size by now
	signal.Notify(resizes, syscall.SIGWINCH)
	defer signal.Stop(resizes)

	remote, err := c.Attach(ctx, id, processID, 0)
	if err != nil {
		return api.Result{}, err
	}
	defer remote.Close()
	if p.interactive && display.IsTerminal(os.Stdin) {
		restore, err := makeRaw(ctx)
		if err != nil {
			return api.Result{}, err
		}
		defer restore()
	}

	// Not over the WebSocket, where input that the program leaves unread would hold up a resize or our hang-up.
	go func() { // a read of stdin cannot be interrupted, so this may last until we exit
		err := typeInto(stdin, func(input api.Input) error { return c.WriteStdin(ctx, id, processID, input) })
		// An old gVisor refuses to end the input, which most programs that are given none never read.
		harmless := !p.interactive && api.CodeOf(err) == api.CodeInvalidRequest
		if err != nil && !harmless {
			stop(err)
		}
	}()
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-resizes:
				if rows, cols := windowSize(); rows > 0 && cols > 0 {
					_ = remote.Resize(rows, cols) // a broken connection fails the copy below too
				}
			}
		}
	}()
	_, err = io.Copy(p.printed.Watch(cmd.OutOrStdout()), remote)
	if errors.Is(err, syscall.EPIPE) && !errors.Is(err, client.ErrInterrupted) {
		return api.Result{}, exit.Error{Status: exit.SignalBase + int(syscall.SIGPIPE)}
	} else if err != nil {
		return api.Result{}, cmp.Or(context.Cause(ctx), err)
	}
	return *remote.Result(), nil
}
