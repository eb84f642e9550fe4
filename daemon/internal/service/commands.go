package service

import (
	"context"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/cells"
	"github.com/sandboxd/sandboxd/daemon/internal/commands"
	"github.com/sandboxd/sandboxd/daemon/internal/runs"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

// A large output that is not UTF-8 comes with its exact bytes as its text too.
// A transport mends that text as it writes it: see [commands.Capture.Kept].

// Run runs one command in a new sandbox, and ends that. With a nil live, the result holds the output.
func (c *Call) Run(ctx context.Context, run api.Run, live *commands.Live) (api.Result, error) {
	if err := runs.Check(run); err != nil {
		return api.Result{}, err
	}
	return c.service.runner.Run(ctx, c.caller, run, live, c)
}

// Exec runs a command to its end. With a nil live, the result holds the output.
func (s Sandbox) Exec(ctx context.Context, command api.Command, live *commands.Live) (api.Result, error) {
	if err := commands.Check(command); err != nil {
		return api.Result{}, err
	}
	lease, err := s.use(commands.RunBytes(command, live))
	if err != nil {
		return api.Result{}, err
	}
	defer lease.Release()
	return commands.Run(ctx, lease, command, live)
}

// RunCell runs one cell in a new sandbox, and ends that.
func (c *Call) RunCell(ctx context.Context, run api.CellRun) (result api.CellResult, err error) {
	if run.Kernel != "" {
		return result, api.Errorf(api.CodeInvalidRequest, "kernel: a one-off cell has none; send the cell to a sandbox")
	}
	ended, err := c.service.runner.Once(ctx, c.caller, runs.Work{
		Spec: run.Sandbox, Python: true,
		Reserve: func() error { return c.Reserve(link.StreamBytes + cells.Bytes(run.Cell)) },
		Do: func(lease *sandboxes.Lease) (err error) {
			result, err = cells.RunOnce(ctx, lease, run.Cell, c.Reserve)
			return err
		},
	})
	if ended.Persist != "" || ended.Cleanup != nil && ended.Cleanup.Scrubbed {
		result.Cleanup = ended.Cleanup
	}
	return result, err
}
