package cells

import (
	"context"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

// RunOnce runs one cell in a sandbox that will run nothing else. The caller has reserved the cell's Bytes.
func RunOnce(ctx context.Context, lease *sandboxes.Lease, cell api.Cell, reserve fair.Reserve) (api.CellResult, error) {
	e := newExecution(lease, cell, policy.WarmInterpreter, nil, reserve)
	e.python = takeWarm(lease, policy.WarmInterpreter)
	ending, err := e.run(ctx)
	if err != nil {
		return api.CellResult{}, err
	}
	return e.result(ending), nil
}
