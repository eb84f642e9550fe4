package server

import (
	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/commands"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

func run(c *call) error {
	var run api.Run
	if err := c.decode(&run); err != nil {
		return err
	}
	return c.result(c.Run(c.ctx, run, c.liveOutput()))
}

func exec(c *call, sandbox service.Sandbox) error {
	var command api.Command
	if err := c.decode(&command); err != nil {
		return err
	}
	return c.result(sandbox.Exec(c.ctx, command, c.liveOutput()))
}

// liveOutput streams a command's output if the caller asked for that, and is otherwise nil.
func (c *call) liveOutput() *commands.Live {
	if !c.wantsLines() {
		return nil
	}
	return &commands.Live{
		Begin: c.beginLines,
		// A failed write ends the context, which cancels the command.
		Sink: func(stream api.Stream, data []byte) { _ = c.line(api.Line{Stream: stream, Base64: data}) },
	}
}

// result sends a command's Result, unless err is set.
func (c *call) result(result api.Result, err error) error {
	if err != nil || !c.wantsLines() {
		return c.ok(result, err)
	}
	return c.lastLine(api.Line{Result: &result})
}
