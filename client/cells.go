package client

import (
	"context"
	"fmt"
	"net/http"

	"github.com/sandboxd/sandboxd/api"
)

// RunCell runs Python in a new sandbox, which ends with it.
func (c *Client) RunCell(ctx context.Context, run api.CellRun) (api.CellResult, error) {
	if err := c.checkCellUser(); err != nil {
		return api.CellResult{}, err
	}
	return call[api.CellResult](ctx, c, request{method: http.MethodPost, path: "/v1/cells", body: run})
}

// Cell runs Python in a sandbox's kernel, which keeps its variables between
// cells. Cancelling ctx interrupts the cell.
func (c *Client) Cell(ctx context.Context, id string, cell api.Cell) (api.KernelResult, error) {
	if err := c.checkCellUser(); err != nil {
		return api.KernelResult{}, err
	}
	return call[api.KernelResult](ctx, c, request{method: http.MethodPost, path: sandboxPath(id, "/cells"), body: cell})
}

// CellStream is Cell, and also passes each output to show as it comes. If show
// fails, the cell is interrupted.
func (c *Client) CellStream(ctx context.Context, id string, cell api.Cell, show func(api.CellOutput) error) (api.KernelResult, error) {
	if err := c.checkCellUser(); err != nil {
		return api.KernelResult{}, err
	}
	var result *api.KernelResult
	// To the reply's end, so that the connection can be used again.
	for line, err := range lines[api.CellLine](ctx, c, request{method: http.MethodPost, path: sandboxPath(id, "/cells"), body: cell}) {
		switch {
		case err != nil:
		case line.Error != nil:
			err = line.Error
		case line.Result != nil:
			result = line.Result
		case line.Output != nil:
			err = show(*line.Output)
		}
		if err != nil && result == nil {
			return api.KernelResult{}, err
		}
	}
	if result == nil {
		return api.KernelResult{}, fmt.Errorf("%w: the output ended without a result", ErrInterrupted)
	}
	return *result, nil
}

// InterruptKernel interrupts the cell that is running, if there is one, and waits for its end.
func (c *Client) InterruptKernel(ctx context.Context, id string) error {
	return c.do(ctx, request{method: http.MethodPost, path: sandboxPath(id, "/kernel/interrupt")})
}

// RestartKernel ends the kernel with all that it started. The next cell gets a new one. Files stay.
func (c *Client) RestartKernel(ctx context.Context, id string) error {
	return c.do(ctx, request{method: http.MethodPost, path: sandboxPath(id, "/kernel/restart")})
}
