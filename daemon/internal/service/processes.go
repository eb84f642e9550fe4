package service

import (
	"context"
	"io"
	"math"
	"sync"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/commands"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

// StartProcess starts a command in the background.
func (s Sandbox) StartProcess(ctx context.Context, spec api.ProcessSpec) (api.Process, error) {
	process, err := s.Launch(spec, commands.Manner{})
	if err != nil {
		return api.Process{}, err
	}
	return process.Describe(ctx), nil
}

// Launch is StartProcess for a transport that goes on to work with the process.
func (s Sandbox) Launch(spec api.ProcessSpec, manner commands.Manner) (Process, error) {
	if err := commands.Check(spec.Command); err != nil {
		return Process{}, err
	}
	table, err := commands.TableOf(s.sandbox)
	if err != nil {
		return Process{}, err
	}
	if err := s.call.Reserve(commands.SendingBytes(spec.Command)); err != nil {
		return Process{}, err
	}
	process, err := table.Start(spec, manner, s.call.service.options.Budget)
	if err != nil {
		return Process{}, err
	}
	s.call.atEnd(process.Release)
	return Process{s.call, s.sandbox, process}, nil
}

// describe takes processes that the call has pinned, and so need not pay for their results again.
func (c *Call) describe(ctx context.Context, processes ...*commands.Process) []api.Process {
	described := commands.Describe(ctx, processes...)
	for _, process := range described {
		c.borrowed += fair.SizeOf(process.Result)
	}
	return described
}

// Processes lists the sandbox's background processes, oldest first.
func (s Sandbox) Processes(ctx context.Context, page Page) (api.ProcessList, error) {
	after, err := page.afterNumber()
	if err != nil {
		return api.ProcessList{}, err
	}
	table, err := commands.TableOf(s.sandbox)
	if err != nil {
		return api.ProcessList{}, err
	}
	processes, more := table.List(int(after), page.Limit)
	for _, process := range processes {
		s.call.atEnd(process.Release)
	}
	list := api.ProcessList{Processes: s.call.describe(ctx, processes...)}
	if more {
		list.NextCursor = cursorFor(list.Processes[page.Limit-1].ID)
	}
	return list, nil
}

// Process is one of a sandbox's background processes.
type Process struct {
	call    *Call
	sandbox *sandboxes.Sandbox
	process *commands.Process
}

// Process finds a background process of a running sandbox.
func (s Sandbox) Process(id string) (Process, error) {
	table, err := commands.TableOf(s.sandbox)
	if err != nil {
		return Process{}, err
	}
	process, err := table.Find(id)
	if err != nil {
		return Process{}, err
	}
	s.call.atEnd(process.Release)
	return Process{s.call, s.sandbox, process}, nil
}

// AllProcesses returns every background process that the sandbox keeps, oldest first. It asks nothing of the sandbox.
func (s Sandbox) AllProcesses() ([]Process, error) {
	table, err := commands.TableOf(s.sandbox)
	if err != nil {
		return nil, err
	}
	kept, _ := table.List(0, math.MaxInt)
	processes := make([]Process, len(kept))
	for i, process := range kept {
		s.call.atEnd(process.Release)
		processes[i] = Process{s.call, s.sandbox, process}
	}
	return processes, nil
}

// Pid is the process's id in its sandbox, or 0 if it did not start.
func (p Process) Pid() int { return p.process.Pid() }

// Note is what it was launched with.
func (p Process) Note() any { return p.process.Note }

// Written is the offset that its next output will have.
func (p Process) Written() int64 { return p.process.Written() }

// Result is nil until it has ended.
func (p Process) Result() *api.Result { return p.process.Result() }

// Describe returns the process's state.
func (p Process) Describe(ctx context.Context) api.Process { return p.call.describe(ctx, p.process)[0] }

// Cancel ends all that the process started, and waits for that.
func (p Process) Cancel(ctx context.Context) error {
	if err := p.sandbox.Awake(); err != nil {
		return err
	}
	p.process.Abort()
	select {
	case <-p.process.Ended():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Signal sends a signal by name.
func (p Process) Signal(name string) error {
	if err := p.sandbox.Awake(); err != nil {
		return err
	}
	return p.process.Signal(name)
}

// Resize gives the process's terminal a new size.
func (p Process) Resize(rows, cols uint16) {
	p.process.Control(link.Control{Resize: &link.Size{Rows: rows, Cols: cols}})
}

// Input writes to the process's standard input, for as long as it takes to read that.
// It may be called after the call has ended.
func (p Process) Input(ctx context.Context, input api.Input) error {
	if input.Stdin != "" && len(input.StdinBase64) > 0 {
		return api.Errorf(api.CodeInvalidRequest, "give stdin or stdin_base64, not both")
	}
	if err := p.sandbox.Awake(); err != nil {
		return err
	}
	return p.process.Input(ctx, append(input.StdinBase64, input.Stdin...), input.Close)
}

// Feed is Input for all that body holds. Once the process has ended it calls interrupt, which must make a read of body fail.
func (p Process) Feed(ctx context.Context, body io.Reader, thenClose bool, interrupt func()) error {
	if err := p.sandbox.Awake(); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	watching.Go(func() {
		select {
		case <-p.process.Ended():
			interrupt()
		case <-ctx.Done():
		}
	})
	err := p.process.Feed(ctx, body, thenClose)
	if err != nil && p.process.Result() != nil {
		return api.Errorf(api.CodeConflict, "the process has ended")
	}
	return err
}

// Output passes the output from offset on to visit, and with follow until the process
// ends. It returns the result, without its output, if all that preceded that was passed.
func (p Process) Output(ctx context.Context, offset int64, follow bool, visit func(commands.Chunk) error) (*api.Result, error) {
	result := p.process.Result() // looked at first, or output could come between the read and this
	sent := delivery{next: offset}
	err := p.process.Read(ctx, offset, follow, func(chunk commands.Chunk) error {
		sent.add(chunk)
		return visit(chunk)
	})
	if err != nil {
		return nil, err
	}
	if follow {
		result = p.process.Result()
	}
	if result == nil {
		return nil, nil
	}
	return sent.rest(*result), nil
}

// delivery is what one follower has been sent of a process's output.
type delivery struct {
	next           int64 // the offset that is due
	stdout, stderr int64
	skipped        bool
}

func (d *delivery) add(chunk commands.Chunk) {
	size := int64(len(chunk.Data))
	d.skipped = d.skipped || chunk.Offset > d.next
	d.next = chunk.Offset + size
	if chunk.Stream == api.Stdout {
		d.stdout += size
	} else {
		d.stderr += size
	}
}

// rest returns the result without its output. It is truncated if output was dropped before this follower came to it.
func (d *delivery) rest(result api.Result) *api.Result {
	result.Stdout, result.Stderr = "", ""
	result.StdoutBase64, result.StderrBase64 = nil, nil
	result.StdoutTruncated = d.skipped && d.stdout < result.StdoutBytes
	result.StderrTruncated = d.skipped && d.stderr < result.StderrBytes
	return &result
}
