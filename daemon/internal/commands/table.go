package commands

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

// What one sandbox may have. Past the last two, the oldest ended processes are forgotten.
const (
	maxRunning       = 64
	maxEnded         = 256
	maxRetainedBytes = 32 << 20
)

// Background holds the background processes of every sandbox, for as long as it runs.
type Background struct {
	mu     sync.Mutex
	tables map[string]*table
}

type table struct {
	last      int
	running   int
	processes []*Process // by number
}

// Start starts a process.
func (b *Background) Start(sandbox *sandboxes.Sandbox, spec api.ProcessSpec) (*Process, error) {
	if err := Check(spec.Command); err != nil {
		return nil, err
	}
	t, err := b.reserve(sandbox)
	if err != nil {
		return nil, err
	}
	unreserve := func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		t.running--
		t.forgetOld()
	}
	p, err := startProcess(sandbox, spec, unreserve)
	if err != nil {
		unreserve()
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	t.last++
	p.number, t.processes = t.last, append(t.processes, p)
	return p, nil
}

func (b *Background) reserve(sandbox *sandboxes.Sandbox) (*table, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := b.tables[sandbox.ID]
	if t == nil {
		if t = new(table); b.tables == nil {
			b.tables = map[string]*table{}
		}
		b.tables[sandbox.ID] = t
		context.AfterFunc(sandbox.Context(), func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			delete(b.tables, sandbox.ID)
		})
	}
	if t.running >= maxRunning {
		return nil, api.Errorf(api.CodeQuotaExceeded, "the sandbox already has %d background processes; end one first", maxRunning)
	}
	t.running++
	return t, nil
}

// forgetOld always keeps the newest, whatever its size.
func (t *table) forgetOld() {
	count, bytes := 0, 0
	for i, p := range slices.Backward(t.processes) {
		if p.Result() == nil {
			continue
		}
		if count, bytes = count+1, bytes+p.retainedBytes(); count > maxEnded || count > 1 && bytes > maxRetainedBytes {
			t.processes = slices.Delete(t.processes, i, i+1)
		}
	}
}

// List returns a running sandbox's processes whose id is above after, oldest first.
func (b *Background) List(sandbox *sandboxes.Sandbox, after int) ([]*Process, error) {
	lease, err := sandbox.Use()
	if err != nil {
		return nil, err
	}
	lease.Release()
	b.mu.Lock()
	defer b.mu.Unlock()
	t := b.tables[sandbox.ID]
	if t == nil {
		return nil, nil
	}
	return slices.DeleteFunc(slices.Clone(t.processes), func(p *Process) bool { return p.number <= after }), nil
}

// Find returns one of a running sandbox's processes.
func (b *Background) Find(sandbox *sandboxes.Sandbox, id string) (*Process, error) {
	processes, err := b.List(sandbox, 0)
	if err != nil {
		return nil, err
	}
	for _, p := range processes {
		if strconv.Itoa(p.number) == id {
			return p, nil
		}
	}
	return nil, api.Errorf(api.CodeNotFound, "the sandbox has no process %.64q; only the latest that have ended are kept", id)
}

// Describe returns processes of one sandbox as callers see them.
func Describe(ctx context.Context, processes ...*Process) []api.Process {
	var now link.Usage
	if i := slices.IndexFunc(processes, func(p *Process) bool { return p.Result() == nil }); i >= 0 {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		now, _ = processes[i].lease.Agent.Usage(ctx) // without an answer, no limit is known to have been hit
	}
	described := make([]api.Process, len(processes))
	for i, p := range processes {
		described[i] = p.describe(now.Counters)
	}
	return described
}
