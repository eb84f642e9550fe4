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

// What one sandbox may have. Past the last two, the processes that ended first are forgotten.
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
	starting  int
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
	p, err := startProcess(sandbox, spec, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		t.forgetOld()
	})
	b.mu.Lock()
	defer b.mu.Unlock()
	if t.starting--; err != nil {
		return nil, err
	}
	t.last++
	p.number, t.processes = t.last, append(t.processes, p)
	t.forgetOld() // it may have ended already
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
	if t.starting+len(t.processes)-len(t.ended()) >= maxRunning {
		return nil, api.Errorf(api.CodeQuotaExceeded, "the sandbox already has %d background processes; end one first", maxRunning)
	}
	t.starting++
	return t, nil
}

func (t *table) ended() []*Process {
	return slices.DeleteFunc(slices.Clone(t.processes), func(p *Process) bool { return p.Result() == nil })
}

// forgetOld goes by the time of ending, or a long-lived server's result would
// be lost the moment that it came. It keeps the latest, whatever its size.
func (t *table) forgetOld() {
	ended, bytes := t.ended(), 0
	slices.SortFunc(ended, func(a, b *Process) int { return b.endedAt.Compare(a.endedAt) })
	for i, old := range ended {
		if bytes += old.retainedBytes(); i >= maxEnded || i > 0 && bytes > maxRetainedBytes {
			t.processes = slices.DeleteFunc(t.processes, func(p *Process) bool { return p == old })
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
