package cells

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

const (
	// maxKernels is how many kernels a sandbox may have.
	maxKernels = 32
	// maxCells is how many cells may run or wait in one kernel.
	maxCells = 64
)

// Kernels is a sandbox's kernels.
type Kernels struct {
	budget *fair.Budget

	mu     sync.Mutex
	byName map[string]*kernel // nil once the sandbox has stopped
}

// KernelsOf returns a live sandbox's kernels, which budget pays for.
func KernelsOf(sandbox *sandboxes.Sandbox, budget *fair.Budget) (*Kernels, error) {
	return sandboxes.Attached(sandbox, func() *Kernels { return &Kernels{budget: budget, byName: map[string]*kernel{}} })
}

// Detach is for [sandboxes.Attachment]. The interpreters end with the link.
func (ks *Kernels) Detach() {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	for _, k := range ks.byName {
		k.memory.Close()
	}
	ks.byName = nil
}

// Setting is what a transport can add to a cell. The zero Setting adds nothing.
type Setting struct {
	// Dir is where the kernel's Python starts, if this cell has to start it.
	Dir string
	// Env is set for this cell alone.
	Env map[string]string
}

// Run runs a cell in the kernel that it names, after those that came before it. The end of ctx interrupts it.
// The caller has reserved the cell's Bytes, and reserve is for what it shows.
func (ks *Kernels) Run(ctx context.Context, lease *sandboxes.Lease, cell api.Cell, setting Setting, reserve fair.Reserve, live *Live) (api.KernelResult, error) {
	k, err := ks.enter(lease, cmp.Or(cell.Kernel, api.DefaultKernel))
	if err != nil {
		return api.KernelResult{}, err
	}
	e := newExecution(lease, cell, policy.WarmKernel, newOutputs(reserve), reserve)
	e.setting = setting
	if live != nil {
		defer live.follow(e.transcript)()
	}
	result, err := k.runInTurn(ctx, e)
	ks.leave(k, err == nil || e.python != nil)
	return result, err
}

// enter gives a cell a place in a kernel, which it makes if the name is new.
func (ks *Kernels) enter(lease *sandboxes.Lease, name string) (k *kernel, err error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	ks.mu.Lock()
	defer ks.mu.Unlock()
	k = ks.byName[name]
	if k == nil {
		if k, err = ks.add(lease.Owner(), name); err != nil {
			return nil, err
		}
	}
	if k.cells == maxCells {
		return nil, api.Errorf(api.CodeQuotaExceeded, "the kernel already has %d cells running or waiting; wait for one to end", maxCells)
	}
	k.cells++
	return k, nil
}

// add needs ks.mu.
func (ks *Kernels) add(owner policy.Owner, name string) (*kernel, error) {
	if ks.byName == nil {
		return nil, api.Errorf(api.CodeSandboxGone, "the sandbox has ended")
	}
	if len(ks.byName) == maxKernels {
		return nil, api.Errorf(api.CodeQuotaExceeded, "the sandbox already has %d kernels; end one", maxKernels)
	}
	memory := ks.budget.Open(owner)
	// An idle kernel keeps its stream on the link. One such stream comes with the sandbox.
	if name != api.DefaultKernel {
		if err := memory.Reserve(link.StreamBytes); err != nil {
			memory.Close()
			return nil, err
		}
	}
	k := &kernel{name: name, createdAt: time.Now().UTC(), memory: memory, turn: make(chan struct{}, 1), ended: make(chan struct{})}
	ks.byName[name] = k
	return k, nil
}

// leave gives up a cell's place. A kernel whose every cell was refused is forgotten.
func (ks *Kernels) leave(k *kernel, used bool) {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	k.cells--
	k.used = k.used || used
	if !k.used && k.cells == 0 && ks.byName[k.name] == k {
		delete(ks.byName, k.name)
		k.memory.Close()
	}
}

// List describes the kernels, by name.
func (ks *Kernels) List() []api.Kernel {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	list := []api.Kernel{}
	for _, name := range slices.Sorted(maps.Keys(ks.byName)) {
		list = append(list, ks.byName[name].describe())
	}
	return list
}

// Interrupt stops a kernel's running cell as its timeout would, and waits for its end.
func (ks *Kernels) Interrupt(ctx context.Context, name string) error {
	k := ks.find(name)
	if k == nil {
		return missingUnlessDefault(name)
	}
	return k.interrupt(ctx)
}

// Restart kills a kernel's interpreter and all that it started. Its next cell starts a new one.
func (ks *Kernels) Restart(name string) error {
	k := ks.find(name)
	if k == nil {
		return missingUnlessDefault(name)
	}
	k.restart()
	return nil
}

// End kills a kernel and all that it started, and forgets its name.
func (ks *Kernels) End(name string) error {
	ks.mu.Lock()
	k := ks.byName[name]
	delete(ks.byName, name)
	ks.mu.Unlock()
	if k == nil {
		return missing(name)
	}
	k.end()
	return nil
}

func (ks *Kernels) find(name string) *kernel {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	return ks.byName[name]
}

func checkName(name string) error {
	if !policy.ValidName(name) {
		return api.Errorf(api.CodeInvalidRequest, "kernel: must be %s", policy.NameRule)
	}
	return nil
}

func missing(name string) error {
	return cmp.Or[error](checkName(name), api.Errorf(api.CodeNotFound, "the sandbox has no kernel %.128q; a kernel starts with its first cell", name))
}

// missingUnlessDefault lets a caller interrupt or restart the default kernel before its first cell.
func missingUnlessDefault(name string) error {
	if name == api.DefaultKernel {
		return nil
	}
	return missing(name)
}
