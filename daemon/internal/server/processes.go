package server

import (
	"cmp"
	"net/http"
	"strconv"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/commands"
)

func (s *Server) onProcess(handle func(*call, *commands.Process) error) func(*call) error {
	return func(c *call) error {
		process, err := s.background.Find(c.sandbox, c.request.PathValue("process_id"))
		if err != nil {
			return err
		}
		return handle(c, process)
	}
}

func (s *Server) startProcess(c *call) error {
	var spec api.ProcessSpec
	if err := c.decode(&spec); err != nil {
		return err
	}
	// Each stream is kept for the Result, and both together for followers.
	release, err := s.buffers.reserve(c.caller, 3*int64(commands.OutputLimit(spec.Command)))
	if err != nil {
		return err
	}
	process, err := s.background.Start(c.sandbox, spec)
	if err != nil {
		release()
		return err
	}
	go func() { // at the latest with the sandbox
		<-process.Ended()
		release()
	}()
	return c.reply(http.StatusCreated, commands.Describe(c.ctx, process)[0], nil)
}

func (s *Server) listProcesses(c *call) error {
	limit, after, err := c.page(1000, 10_000)
	if err != nil {
		return err
	}
	number, err := strconv.Atoi(cmp.Or(after, "0"))
	if err != nil {
		return invalid("cursor: pass a next_cursor as it was given")
	}
	processes, err := s.background.List(c.sandbox, number)
	list := api.ProcessList{Processes: commands.Describe(c.ctx, processes[:min(len(processes), limit)]...)}
	if len(processes) > limit {
		list.NextCursor = cursorFor(list.Processes[limit-1].ID)
	}
	return c.reply(http.StatusOK, list, err)
}

func getProcess(c *call, process *commands.Process) error {
	return c.reply(http.StatusOK, commands.Describe(c.ctx, process)[0], nil)
}

func cancelProcess(c *call, process *commands.Process) error {
	process.Abort()
	select {
	case <-process.Ended():
		return getProcess(c, process)
	case <-c.ctx.Done():
		return c.ctx.Err()
	}
}

func processOutput(c *call, process *commands.Process) error {
	c.beginLines(http.StatusOK)
	// Looked at first: a result must not be sent before output that preceded it.
	follow, result := c.flag("follow", true), process.Result()
	sent := delivery{next: c.number("offset", 0)}
	if err := process.Read(c.ctx, sent.next, follow, func(chunk commands.Chunk) error {
		sent.add(chunk)
		return c.line(api.Line{Stream: chunk.Stream, Base64: chunk.Data, Offset: &chunk.Offset})
	}); err != nil {
		return err
	}
	if follow {
		result = process.Result()
	}
	if result == nil {
		return nil
	}
	return c.line(api.Line{Result: sent.rest(*result)})
}

// delivery is what one follower has been sent of a process's output.
type delivery struct {
	next           int64 // the offset that is due
	stdout, stderr int64
	skipped        bool
}

func (d *delivery) add(chunk commands.Chunk) {
	size := int64(len(chunk.Data))
	d.skipped, d.next = d.skipped || chunk.Offset > d.next, chunk.Offset+size
	if chunk.Stream == api.Stdout {
		d.stdout += size
	} else {
		d.stderr += size
	}
}

// rest returns the result without its output. It is truncated if output was dropped before this follower came to it.
func (d *delivery) rest(result api.Result) *api.Result {
	result.Stdout, result.StdoutBase64, result.StdoutTruncated = "", nil, d.skipped && d.stdout < result.StdoutBytes
	result.Stderr, result.StderrBase64, result.StderrTruncated = "", nil, d.skipped && d.stderr < result.StderrBytes
	return &result
}

func signalProcess(c *call, process *commands.Process) error {
	var signal api.Signal
	if err := c.decode(&signal); err != nil {
		return err
	}
	if err := process.Signal(signal.Signal); err != nil {
		return err
	}
	return getProcess(c, process)
}

func writeStdin(c *call, process *commands.Process) error {
	var input api.Input
	if err := c.decode(&input); err != nil {
		return err
	}
	if input.Stdin != "" && len(input.StdinBase64) > 0 {
		return invalid("give stdin or stdin_base64, not both")
	}
	if err := process.Input(c.ctx, append(input.StdinBase64, input.Stdin...), input.Close); err != nil {
		return err
	}
	return getProcess(c, process)
}
