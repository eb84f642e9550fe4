package cells

import (
	"context"
	"fmt"
	"sync"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

// maxCells is how many cells may run or wait in one sandbox.
const maxCells = 64

// Kernels holds each sandbox's kernel, for as long as the sandbox runs. A
// kernel holds no lease, so between cells its sandbox is idle.
type Kernels struct {
	mu      sync.Mutex
	kernels map[string]*kernel
}

type kernel struct {
	places chan struct{} // one for each cell that runs or waits
	turn   chan struct{} // held by the one that runs

	mu     sync.Mutex
	python *interpreter // nil until a cell needs one
	// lost says that variables are gone, and that no reply has said so.
	lost bool
	// interrupt and finished belong to the latest cell.
	interrupt context.CancelFunc
	finished  chan struct{}
}

// use leases a sandbox, and returns its kernel.
func (ks *Kernels) use(sandbox *sandboxes.Sandbox) (*kernel, *sandboxes.Lease, error) {
	lease, err := sandbox.Use()
	if err != nil {
		return nil, nil, err
	}
	ks.mu.Lock()
	defer ks.mu.Unlock()
	k := ks.kernels[sandbox.ID]
	if k == nil {
		if k = (&kernel{places: make(chan struct{}, maxCells), turn: make(chan struct{}, 1)}); ks.kernels == nil {
			ks.kernels = map[string]*kernel{}
		}
		ks.kernels[sandbox.ID] = k
		context.AfterFunc(sandbox.Context(), func() {
			ks.mu.Lock()
			defer ks.mu.Unlock()
			delete(ks.kernels, sandbox.ID)
		})
	}
	return k, lease, nil
}

// Live asks for a cell's outputs as they come. Its functions may block without holding up the kernel.
type Live struct {
	// Begin is called before the first Show, once the cell can no longer be refused.
	Begin func()
	Show  func(api.CellOutput)
}

// follow passes on outputs until the function that it returns is called.
func (l *Live) follow(t *transcript) (finish func()) {
	t.outputs.takeUnsent()
	finished := make(chan struct{})
	var following sync.WaitGroup
	following.Go(func() {
		select {
		case <-t.begun:
		case <-finished:
			if !isClosed(t.begun) {
				return
			}
		}
		l.Begin()
		for last := false; !last; {
			select {
			case <-t.outputs.added:
			case <-finished:
				last = true
			}
			for _, output := range t.outputs.takeUnsent() {
				l.Show(output)
			}
		}
	})
	return func() {
		close(finished)
		following.Wait()
	}
}

// Run runs a cell after those that came before it. The end of ctx interrupts it.
func (ks *Kernels) Run(ctx context.Context, sandbox *sandboxes.Sandbox, cell api.Cell, reserve Reserve, live *Live) (api.KernelResult, error) {
	if err := reserve(textBytes(cell)); err != nil {
		return api.KernelResult{}, err
	}
	k, lease, err := ks.use(sandbox)
	if err != nil {
		return api.KernelResult{}, err
	}
	defer lease.Release()
	select {
	case k.places <- struct{}{}:
		defer func() { <-k.places }()
	default:
		return api.KernelResult{}, api.Errorf(api.CodeQuotaExceeded, "the kernel already has %d cells running or waiting; wait for one to end", maxCells)
	}
	e := newExecution(lease, cell, policy.WarmKernel, newOutputs(reserve))
	if live != nil {
		defer live.follow(e.transcript)()
	}
	select {
	case k.turn <- struct{}{}:
		defer func() { <-k.turn }()
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return api.KernelResult{}, ctx.Err()
	}
	return k.run(ctx, e)
}

// run needs the turn.
func (k *kernel) run(caller context.Context, e *execution) (api.KernelResult, error) {
	ctx, interrupt := context.WithCancel(caller)
	defer interrupt()
	finished := make(chan struct{})
	defer close(finished)
	k.mu.Lock()
	e.python, k.interrupt, k.finished = k.python, interrupt, finished
	k.mu.Unlock()
	hadVariables := e.python != nil
	e.started = func(py *interpreter) {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.python = py
	}
	if !hadVariables {
		e.python = takeWarm(e.lease, policy.WarmKernel)
		e.started(e.python)
	}

	ending, err := e.run(ctx)
	died := e.python == nil && (isClosed(e.begun) || hadVariables && !e.replaced)
	k.mu.Lock()
	lost := k.lost || died || hadVariables && e.replaced
	if k.lost = lost && (err != nil || caller.Err() != nil); e.python == nil {
		k.python = nil
	}
	k.mu.Unlock()
	if err != nil {
		return api.KernelResult{}, err
	}
	if died {
		if ending.Outcome == api.OutcomeExited && ending.Message == "" {
			ending.Message = fmt.Sprintf("exited with status %d", *ending.ExitCode)
		}
		if e.lease.Context().Err() == nil {
			ending.Message += "; the kernel was restarted, and its variables are lost"
		}
		e.outputs.addError("KernelDied", ending.Message, "KernelDied: "+ending.Message)
	}
	result := api.KernelResult{CellResult: e.result(ending), ExecutionCount: e.count, KernelRestarted: lost}
	result.Outputs = e.outputs.shown.outputs()
	return result, nil
}

// Interrupt stops the running cell as its timeout would, and waits for its end.
func (ks *Kernels) Interrupt(ctx context.Context, sandbox *sandboxes.Sandbox) error {
	k, lease, err := ks.use(sandbox)
	if err != nil {
		return err
	}
	defer lease.Release()
	k.mu.Lock()
	interrupt, finished := k.interrupt, k.finished
	k.mu.Unlock()
	if interrupt == nil {
		return nil
	}
	interrupt()
	select {
	case <-finished:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Restart ends the kernel and all that it started. The next cell starts a new one.
func (ks *Kernels) Restart(sandbox *sandboxes.Sandbox) error {
	k, lease, err := ks.use(sandbox)
	if err != nil {
		return err
	}
	defer lease.Release()
	k.mu.Lock()
	py := k.python
	k.python, k.lost = nil, false
	k.mu.Unlock()
	if py != nil {
		py.kill()
	}
	return nil
}
