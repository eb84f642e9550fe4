package fake

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

// Program stands for a program in a container, and returns its exit status. It must return once ctx ends.
type Program func(ctx context.Context, p *Process) int

// Process is what a Program is given.
type Process struct {
	Args           []string // without the program's name
	Env            []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Container      *Container

	input *io.PipeWriter
}

func stockPrograms() map[string]Program {
	number := func(p *Process) int {
		value, _ := strconv.Atoi(p.Args[0]) // a test's own word
		return value
	}
	return map[string]Program{
		"true": func(context.Context, *Process) int { return 0 },
		"exit": func(_ context.Context, p *Process) int { return number(p) },
		"echo": func(_ context.Context, p *Process) int {
			_, _ = fmt.Fprintln(p.Stdout, strings.Join(p.Args, " "))
			return 0
		},
		"cat": func(_ context.Context, p *Process) int {
			_, _ = io.Copy(p.Stdout, p.Stdin)
			return 0
		},
		"sleep": func(ctx context.Context, p *Process) int {
			select {
			case <-time.After(time.Duration(number(p)) * time.Second):
			case <-ctx.Done():
			}
			return 0
		},
		// noise N writes N bytes that are not UTF-8 to each output.
		"noise": func(_ context.Context, p *Process) int {
			noise := bytes.Repeat([]byte{'a', 0xff}, number(p)/2)
			_, _ = io.MultiWriter(p.Stdout, p.Stderr).Write(noise)
			return 0
		},
	}
}

// output sends what is written as frames of one kind.
type output struct {
	stream *link.Stream
	kind   link.Kind
}

func (o output) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, link.ChunkBytes) {
		if err := o.stream.Send(o.kind, chunk); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

// stopped is why a program was ended, and the cause of its context.
type stopped link.Exit

func (stopped) Error() string { return "the program was ended" }

// exec runs one program. A script is that program's words, with spaces between.
func (c *Container) exec(command link.Exec, stream *link.Stream) (link.Exit, error) {
	argv := command.Argv
	if len(argv) == 0 {
		argv = strings.Fields(string(command.Shell))
	}
	program := c.engine.Programs[argv[0]]
	if program == nil {
		return link.Exit{}, stream.SendJSON(link.KindReply, link.Started{Failure: "no such program in PATH", NotFound: true})
	}
	process, number := c.newProcess(argv[1:], command, stream)
	ctx, stop := context.WithCancelCause(c.alive)
	defer stop(nil)
	context.AfterFunc(ctx, func() { _ = process.input.Close() })
	if command.Timeout > 0 {
		timeout := time.AfterFunc(command.Timeout, func() { stop(stopped{Stopped: api.OutcomeTimedOut, Signal: int(syscall.SIGKILL)}) })
		defer timeout.Stop()
	}
	if err := stream.SendJSON(link.KindReply, link.Started{Number: number, Pid: 1 + int(number)}); err != nil {
		return link.Exit{}, err
	}
	go obey(stream, stop)

	code := program(ctx, process)

	if ended, early := errors.AsType[stopped](context.Cause(ctx)); early {
		return link.Exit(ended), nil
	}
	return link.Exit{Code: code}, c.alive.Err()
}

func (c *Container) newProcess(args []string, command link.Exec, stream *link.Stream) (*Process, uint64) {
	process := &Process{Args: args, Env: command.Env, Container: c, Stdout: output{stream, link.KindData}, Stderr: output{stream, link.KindStderr}}
	if command.MergeStderr {
		process.Stderr = process.Stdout
	}
	process.Stdin, process.input = io.Pipe()
	if !command.Stdin {
		_ = process.input.Close()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	number := uint64(len(c.processes) + 1)
	c.processes[number] = process
	return process, number
}

// obey acts on the daemon's control frames. Every signal is fatal.
func obey(stream *link.Stream, stop context.CancelCauseFunc) {
	for {
		var control link.Control
		err := stream.Receive(link.KindControl, &control)
		switch {
		case err != nil || control.Cancel:
			stop(stopped{Stopped: api.OutcomeCancelled, Signal: int(syscall.SIGKILL)})
			return
		case control.Signal != 0:
			stop(stopped{Signal: control.Signal})
		case control.AskCPU:
			_ = stream.SendJSON(link.KindControl, time.Duration(0))
		}
	}
}

func (c *Container) input(request link.Request, stream *link.Stream) error {
	c.mu.Lock()
	process := c.processes[request.Number]
	c.mu.Unlock()
	if _, err := io.Copy(process.input, stream); err != nil {
		return api.Errorf(api.CodeConflict, "the process has ended, or its standard input is closed")
	}
	if request.Close {
		return process.input.Close()
	}
	return nil
}
