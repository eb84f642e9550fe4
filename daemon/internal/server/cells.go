package server

import (
	"net/http"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/cells"
)

func (s *Server) cellRoutes() []route {
	const sandbox = "/v1/sandboxes/{id}"
	return []route{
		{method: "POST", path: "/v1/cells", access: anyCaller, id: "run_cell", summary: "Run Python in a new sandbox, and end that",
			body: api.CellRun{}, reply: api.CellResult{}, handle: s.runCell},
		{method: "POST", path: sandbox + "/cells", access: sandboxOwner, id: "kernel_cell", summary: "Run Python in the sandbox's kernel",
			body: api.Cell{}, reply: api.KernelResult{}, line: api.CellLine{}, handle: s.kernelCell},
		{method: "POST", path: sandbox + "/kernel/interrupt", access: sandboxOwner, id: "interrupt_kernel", summary: "Interrupt the running cell",
			status: http.StatusNoContent, handle: func(c *call) error { return c.done(s.kernels.Interrupt(c.ctx, c.sandbox)) }},
		{method: "POST", path: sandbox + "/kernel/restart", access: sandboxOwner, id: "restart_kernel", summary: "End the kernel, so that the next cell gets a new one",
			status: http.StatusNoContent, handle: func(c *call) error { return c.done(s.kernels.Restart(c.sandbox)) }},
	}
}

func (s *Server) runCell(c *call) error {
	var run api.CellRun
	if err := c.decode(&run); err != nil {
		return err
	}
	result, err := cells.RunOnce(c.ctx, s.Runs, c.caller, run, c.reserve)
	return replyInPieces(c, (*pieces).cellResult, result, err)
}

func (s *Server) kernelCell(c *call) error {
	var cell api.Cell
	if err := c.decode(&cell); err != nil {
		return err
	}
	if !c.wantsLines() {
		result, err := s.kernels.Run(c.ctx, c.sandbox, cell, c.reserve, nil)
		return replyInPieces(c, (*pieces).kernelResult, result, err)
	}
	result, err := s.kernels.Run(c.ctx, c.sandbox, cell, c.reserve, &cells.Live{
		Begin: func() { c.beginLines(http.StatusOK) },
		// A failed write ends the context, which interrupts the cell.
		Show: func(output api.CellOutput) { _ = cellLine(c, "output", (*pieces).cellOutput, output) },
	})
	if err != nil {
		return err
	}
	if c.status == 0 { // the cell never began
		c.beginLines(http.StatusOK)
	}
	return cellLine(c, "result", (*pieces).kernelResult, result)
}

// replyInPieces sends value, unless err is set.
func replyInPieces[T any](c *call, write func(*pieces, T), value T, err error) error {
	if err != nil {
		return err
	}
	c.begin(http.StatusOK, "application/json")
	p := newPieces(c)
	write(p, value)
	return p.end()
}

// cellLine sends at once an [api.CellLine] that has one field.
func cellLine[T any](c *call, field string, write func(*pieces, T), value T) error {
	p := newPieces(c)
	p.raw(`{"` + field + `":`)
	write(p, value)
	p.raw("}")
	if err := p.end(); err != nil {
		return err
	}
	return c.control.Flush()
}
