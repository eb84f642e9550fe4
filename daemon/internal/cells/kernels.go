package cells

import (
	"context"
	"fmt"
	"sync"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

// maxCells is how many cells may run or wait in one sandbox.
const maxCells = 64

// kernel is a sandbox's kernel. It holds no lease, so between cells its sandbox is idle.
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

func kernelOf(lease *sandboxes.Lease) (*kernel, error) {
	return sandboxes.Attached(lease.Sandbox, func() *kernel {
		return &kernel{places: make(chan struct{}, maxCells), turn: make(chan struct{}, 1)}
	})
}

// Detach is for [sandboxes.Attachment]. The interpreter ends with the link.
func (k *kernel) Detach() {}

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

// RunInKernel runs a cell after those that came before it. The end of ctx interrupts it.
// The caller has reserved the cell's Bytes, and reserve is for what it shows.
func RunInKernel(ctx context.Context, lease *sandboxes.Lease, cell api.Cell, reserve fair.Reserve, live *Live) (api.KernelResult, error) {
	k, err := kernelOf(lease)
	if err != nil {
		return api.KernelResult{}, err
	}
	select {
	case k.places <- struct{}{}:
		defer func() { <-k.places }()
	default:
		return api.KernelResult{}, api.Errorf(api.CodeQuotaExceeded, "the kernel already has %d cells running or waiting; wait for one to end", maxCells)
	}
	e := newExecution(lease, cell, policy.WarmKernel, newOutputs(reserve), reserve)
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
	e.python = k.python
	k.interrupt = interrupt
	k.finished = finished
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
	k.lost = lost && (err != nil || caller.Err() != nil)
	if e.python == nil {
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
func Interrupt(ctx context.Context, lease *sandboxes.Lease) error {
	k, err := kernelOf(lease)
	if err != nil {
		return err
	}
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
func Restart(lease *sandboxes.Lease) error {
	k, err := kernelOf(lease)
	if err != nil {
		return err
	}
	k.mu.Lock()
	py := k.python
	k.python = nil
	k.lost = false
	k.mu.Unlock()
	if py != nil {
		py.kill()
	}
	return nil
}
