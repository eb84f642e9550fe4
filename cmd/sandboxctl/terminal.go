package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
)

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

// openLine says whether what was written to it lacks a last newline.
type openLine bool

func (o *openLine) Write(p []byte) (int, error) {
	*o = openLine(!bytes.HasSuffix(p, []byte("\n")))
	return len(p), nil
}

func (p *program) runOnTerminal(cmd *cobra.Command, c *client.Client, id string) (api.Result, error) {
	ctx, stop := context.WithCancel(cmd.Context())
	defer stop()
	resizes := make(chan os.Signal, 1)
	signal.Notify(resizes, syscall.SIGWINCH)
	defer signal.Stop(resizes)

	spec := api.ProcessSpec{Command: p.Command, Tether: true, TTY: true}
	spec.Rows, spec.Cols = windowSize()
	process, err := c.StartProcess(ctx, id, spec)
	if err != nil {
		return api.Result{}, err
	}
	remote, err := c.Attach(ctx, id, process.ID, 0)
	if err != nil {
		return api.Result{}, err
	}
	defer remote.Close()
	if p.interactive && isTerminal(os.Stdin) {
		restore, err := makeRaw(ctx)
		if err != nil {
			return api.Result{}, err
		}
		defer restore()
	}

	// These two drop their errors: a broken connection fails the copy below too.
	go func() { // a read of stdin cannot be interrupted, so this may last until we exit
		var line openLine
		if p.interactive {
			_, _ = io.Copy(io.MultiWriter(remote, &line), os.Stdin)
		}
		if line {
			_ = remote.CloseWrite() // within a line, Ctrl-D only hands the line over
		}
		_ = remote.CloseWrite()
	}()
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-resizes:
				if rows, cols := windowSize(); rows > 0 && cols > 0 {
					_ = remote.Resize(rows, cols)
				}
			}
		}
	}()
	if _, err := io.Copy(cmd.OutOrStdout(), remote); errors.Is(err, syscall.EPIPE) && !errors.Is(err, client.ErrInterrupted) {
		return api.Result{}, exitError{status: statusSignalBase + int(syscall.SIGPIPE)}
	} else if err != nil {
		return api.Result{}, err
	}
	return *remote.Result(), nil
}
