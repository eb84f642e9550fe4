package server

import (
	"net/http"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/commands"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

func startProcess(c *call, sandbox service.Sandbox) error {
	var spec api.ProcessSpec
	if err := c.decode(&spec); err != nil {
		return err
	}
	process, err := sandbox.StartProcess(c.ctx, spec)
	return c.reply(http.StatusCreated, process, err)
}

func listProcesses(c *call, sandbox service.Sandbox) error {
	page, err := c.page(1000, 10_000)
	if err != nil {
		return err
	}
	return c.ok(sandbox.Processes(c.ctx, page))
}

func getProcess(c *call, process service.Process) error { return c.ok(process.Describe(c.ctx), nil) }

func cancelProcess(c *call, process service.Process) error {
	if err := process.Cancel(c.ctx); err != nil {
		return err
	}
	return getProcess(c, process)
}

func processOutput(c *call, process service.Process) error {
	c.beginLines()
	result, err := process.Output(c.ctx, c.number("offset", 0), c.flag("follow", true), func(chunk commands.Chunk) error {
		return c.line(api.Line{Stream: chunk.Stream, Base64: chunk.Data, Offset: &chunk.Offset})
	})
	if result == nil {
		return err
	}
	return c.lastLine(api.Line{Result: result})
}

func signalProcess(c *call, process service.Process) error {
	var signal api.Signal
	if err := c.decode(&signal); err != nil {
		return err
	}
	if err := process.Signal(signal.Signal); err != nil {
		return err
	}
	return getProcess(c, process)
}

func writeStdin(c *call, process service.Process) error {
	var input api.Input
	if err := c.decode(&input); err != nil {
		return err
	}
	if err := process.Input(c.ctx, input); err != nil {
		return err
	}
	return getProcess(c, process)
}

func streamStdin(c *call, process service.Process) error {
	interrupt := c.body.waitForEver()
	if err := process.Feed(c.ctx, c.body, c.flag("close", false), interrupt); err != nil {
		return err
	}
	return getProcess(c, process)
}
