package client

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/sandboxd/sandboxd/api"
)

// RunCell runs Python in a new sandbox, which ends with it.
func (c *Client) RunCell(ctx context.Context, run api.CellRun) (api.CellResult, error) {
	if err := c.checkCellUser(); err != nil {
		return api.CellResult{}, err
	}
	return call[api.CellResult](ctx, c, request{method: http.MethodPost, path: "/v1/cells", body: run})
}

// Cell runs Python in the sandbox's kernel that the cell names, which keeps its
// variables between cells. Cancelling ctx interrupts the cell.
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

// InterruptKernel is InterruptNamedKernel for the default kernel.
func (c *Client) InterruptKernel(ctx context.Context, id string) error {
	return c.InterruptNamedKernel(ctx, id, "")
}

// InterruptNamedKernel interrupts the cell that a kernel is running, if there is one, and waits for its end.
func (c *Client) InterruptNamedKernel(ctx context.Context, id, kernel string) error {
	return c.do(ctx, request{method: http.MethodPost, path: sandboxPath(id, "/kernel/interrupt"), query: values("kernel", kernel)})
}

// RestartKernel is RestartNamedKernel for the default kernel.
func (c *Client) RestartKernel(ctx context.Context, id string) error {
	return c.RestartNamedKernel(ctx, id, "")
}

// RestartNamedKernel kills a kernel's Python with all that it started. Its next cell gets a new one. Files stay.
func (c *Client) RestartNamedKernel(ctx context.Context, id, kernel string) error {
	return c.do(ctx, request{method: http.MethodPost, path: sandboxPath(id, "/kernel/restart"), query: values("kernel", kernel)})
}

// Kernels lists a sandbox's kernels by name.
func (c *Client) Kernels(ctx context.Context, id string) ([]api.Kernel, error) {
	list, err := call[api.KernelList](ctx, c, request{method: http.MethodGet, path: sandboxPath(id, "/kernels")})
	return list.Kernels, err
}

// DeleteKernel ends a kernel with all that it started, and frees its place. Files stay.
func (c *Client) DeleteKernel(ctx context.Context, id, kernel string) error {
	return c.do(ctx, request{method: http.MethodDelete, path: sandboxPath(id, "/kernels/"+url.PathEscape(kernel))})
}
