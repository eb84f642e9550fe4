package cells

import (
	"context"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/runs"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

// RunOnce runs one cell in a new sandbox, and ends that whatever happens.
func RunOnce(ctx context.Context, service runs.Service, caller policy.Principal, run api.CellRun, reserve Reserve) (api.CellResult, error) {
	if err := reserve(textBytes(run.Cell)); err != nil {
		return api.CellResult{}, err
	}
	sandbox, err := service.Create(ctx, sandboxes.Request{Caller: caller, Spec: run.Sandbox, Brief: true})
	if err != nil {
		return api.CellResult{}, err
	}
	result, err := runIn(ctx, sandbox, run.Cell)
	switch {
	case err != nil:
		err = sandbox.Explain(err)
		sandbox.End(api.EndFailed)
		sandbox.AwaitCleanup(ctx)
	case ctx.Err() != nil:
		sandbox.End(api.EndUntethered)
	default:
		sandbox.End(api.EndFinished)
	}
	return result, err
}

func runIn(ctx context.Context, sandbox *sandboxes.Sandbox, cell api.Cell) (api.CellResult, error) {
	lease, err := sandbox.Use()
	if err != nil {
		return api.CellResult{}, err
	}
	defer lease.Release()
	e := newExecution(lease, cell, policy.WarmInterpreter, nil)
	e.python = takeWarm(lease, policy.WarmInterpreter)
	ending, err := e.run(ctx)
	if err != nil {
		return api.CellResult{}, err
	}
	return e.result(ending), nil
}
