package cells

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// kernel runs cells one at a time, in one interpreter after another. It holds no lease, so between cells its sandbox is idle.
type kernel struct {
	name      string
	createdAt time.Time
	memory    *fair.Account
	turn      chan struct{} // held by the cell that runs
	ended     chan struct{}

	// These two need the lock of its [Kernels].
	cells int  // how many run or wait
	used  bool // whether it has answered any

	mu     sync.Mutex
	python *interpreter // nil until a cell needs one
	count  int          // of the latest cell in that interpreter
	// lost says that variables are gone, and that no reply has said so.
	lost bool
	// cancel and finished belong to the latest cell.
	cancel   context.CancelFunc
	finished chan struct{}
}

// runInTurn runs a cell after those that came before it.
func (k *kernel) runInTurn(ctx context.Context, e *execution) (api.KernelResult, error) {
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
	if isClosed(k.ended) {
		k.mu.Unlock()
		return api.KernelResult{}, api.Errorf(api.CodeConflict, "the kernel was ended while the cell waited, so the cell has not run")
	}
	e.python = k.python
	k.cancel = interrupt
	k.finished = finished
	k.mu.Unlock()
	hadVariables := e.python != nil
	e.started = func(py *interpreter) {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.python = py
	}
	if !hadVariables && e.setting.Dir == "" {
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
	k.count = e.count
	if k.python == nil {
		k.count = 0
	}
	k.mu.Unlock()
	if err != nil {
		return api.KernelResult{}, err
	}
	if died {
		if ending.Outcome == api.OutcomeExited && ending.Message == "" {
			ending.Message = fmt.Sprintf("exited with status %d", *ending.ExitCode)
		}
		if isClosed(k.ended) {
			ending.Message += "; the kernel was ended, and its variables are lost"
		} else if e.lease.Context().Err() == nil {
			ending.Message += "; the kernel was restarted, and its variables are lost"
		}
		e.outputs.addError("KernelDied", ending.Message, "KernelDied: "+ending.Message)
	}
	result := api.KernelResult{CellResult: e.result(ending), ExecutionCount: e.count, KernelRestarted: lost}
	e.outputs.fill(&result)
	return result, nil
}

// interrupt stops the running cell as its timeout would, and waits for its end.
func (k *kernel) interrupt(ctx context.Context) error {
	k.mu.Lock()
	cancel, finished := k.cancel, k.finished
	k.mu.Unlock()
	if cancel == nil {
		return nil
	}
	cancel()
	select {
	case <-finished:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// restart kills the interpreter and all that it started. The next cell starts a new one.
func (k *kernel) restart() {
	k.mu.Lock()
	py := k.python
	k.python = nil
	k.count = 0
	k.lost = false
	k.mu.Unlock()
	if py != nil {
		py.kill()
	}
}

// end is for good: the cells that wait are refused.
func (k *kernel) end() {
	close(k.ended)
	k.restart()
	// The running cell may have been starting an interpreter. The link bounds this wait.
	_ = k.interrupt(context.Background())
	k.restart()
	k.memory.Close()
}

// describe needs the lock of its [Kernels].
func (k *kernel) describe() api.Kernel {
	k.mu.Lock()
	defer k.mu.Unlock()
	return api.Kernel{Name: k.name, Busy: k.cells > 0, ExecutionCount: k.count, CreatedAt: k.createdAt}
}
