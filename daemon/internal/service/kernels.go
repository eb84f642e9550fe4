package service

import (
	"context"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/cells"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// Cell runs a cell in the kernel that it names, after those that came before it. live may be nil.
func (s Sandbox) Cell(ctx context.Context, cell api.Cell, live *cells.Live) (api.KernelResult, error) {
	return s.CellIn(ctx, cell, cells.Setting{}, live)
}

// CellIn is Cell with a setting.
func (s Sandbox) CellIn(ctx context.Context, cell api.Cell, setting cells.Setting, live *cells.Live) (api.KernelResult, error) {
	if err := policy.CheckEnv(setting.Env); err != nil {
		return api.KernelResult{}, err
	}
	lease, err := s.use(cells.Bytes(cell))
	if err != nil {
		return api.KernelResult{}, err
	}
	defer lease.Release()
	kernels, err := s.kernels()
	if err != nil {
		return api.KernelResult{}, err
	}
	result, err := kernels.Run(ctx, lease, cell, setting, s.call.Reserve, live)
	return result, lease.ExplainTo(ctx, err)
}

// Kernels lists the sandbox's kernels. That is no activity, so the sandbox may still expire as idle.
func (s Sandbox) Kernels() (api.KernelList, error) {
	kernels, err := s.kernels()
	if err != nil {
		return api.KernelList{}, err
	}
	return api.KernelList{Kernels: kernels.List()}, nil
}

// InterruptKernel stops a kernel's running cell, and waits for its end.
func (s Sandbox) InterruptKernel(ctx context.Context, name string) error {
	return s.withKernels(func(kernels *cells.Kernels) error { return kernels.Interrupt(ctx, name) })
}

// RestartKernel kills a kernel's Python, so that its next cell gets a new one.
func (s Sandbox) RestartKernel(name string) error {
	return s.withKernels(func(kernels *cells.Kernels) error { return kernels.Restart(name) })
}

// DeleteKernel ends a kernel, and frees its place.
func (s Sandbox) DeleteKernel(name string) error {
	return s.withKernels(func(kernels *cells.Kernels) error { return kernels.End(name) })
}

func (s Sandbox) kernels() (*cells.Kernels, error) {
	return cells.KernelsOf(s.sandbox, s.call.service.options.Budget)
}

// withKernels holds a lease on the sandbox during act.
func (s Sandbox) withKernels(act func(*cells.Kernels) error) error {
	lease, err := s.sandbox.Use()
	if err != nil {
		return err
	}
	defer lease.Release()
	kernels, err := s.kernels()
	if err != nil {
		return err
	}
	return act(kernels)
}
