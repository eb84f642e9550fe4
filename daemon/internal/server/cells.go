package server

import (
	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/cells"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

func runCell(c *call) error {
	var run api.CellRun
	if err := c.decode(&run); err != nil {
		return err
	}
	return c.ok(c.RunCell(c.ctx, run))
}

func kernelCell(c *call, sandbox service.Sandbox) error {
	var cell api.Cell
	if err := c.decode(&cell); err != nil {
		return err
	}
	if !c.wantsLines() {
		return c.ok(sandbox.Cell(c.ctx, cell, nil))
	}
	result, err := sandbox.Cell(c.ctx, cell, &cells.Live{
		Begin: c.beginLines,
		// A failed write ends the context, which interrupts the cell.
		Show: func(output api.CellOutput) { _ = c.line(api.CellLine{Output: &output}) },
	})
	if err != nil {
		return err
	}
	if c.status == 0 { // the cell never began
		c.beginLines()
	}
	return c.lastLine(api.CellLine{Result: &result})
}

func interruptKernel(c *call, sandbox service.Sandbox) error {
	return c.done(sandbox.InterruptKernel(c.ctx, c.text("kernel", api.DefaultKernel)))
}

func restartKernel(c *call, sandbox service.Sandbox) error {
	return c.done(sandbox.RestartKernel(c.text("kernel", api.DefaultKernel)))
}

func listKernels(c *call, sandbox service.Sandbox) error { return c.ok(sandbox.Kernels()) }

func deleteKernel(c *call, sandbox service.Sandbox) error {
	return c.done(sandbox.DeleteKernel(c.request.PathValue("name")))
}
