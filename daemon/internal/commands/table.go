package commands

import (
	"context"
	"slices"
	"strconv"
	"sync"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

// What one sandbox may have. Past the last two, the processes that ended first are forgotten.
const (
	maxRunning       = 64
	maxEnded         = 256
	maxRetainedBytes = 32 << 20
)

// Table is a sandbox's background processes. Each that it returns stays counted
// against its owner, forgotten or not, until the caller has called its Release.
type Table struct {
	sandbox *sandboxes.Sandbox

	mu        sync.Mutex
	last      int
	starting  int
	processes []*Process // by number
	detached  bool
}

// TableOf returns the table of a running sandbox.
func TableOf(sandbox *sandboxes.Sandbox) (*Table, error) {
	return sandboxes.Attached(sandbox, func() *Table { return &Table{sandbox: sandbox} })
}

// Detach is for [sandboxes.Attachment]. The processes themselves end with the link.
func (t *Table) Detach() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.detached = true
	t.forgetOld()
}

// Start starts a process whose spec has passed Check, with its memory from the budget of the sandbox's owner.
func (t *Table) Start(spec api.ProcessSpec, manner Manner, budget *fair.Budget) (*Process, error) {
	if err := t.takePlace(); err != nil {
		return nil, err
	}
	memory := budget.Open(t.sandbox.Owner())
	p, err := startProcess(t.sandbox, spec, manner, memory, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.forgetOld()
	})

	t.mu.Lock()
	defer t.mu.Unlock()
	t.starting--
	if err != nil {
		memory.Close()
		return nil, err
	}
	memory.Pin()
	t.last++
	p.number = t.last
	t.processes = append(t.processes, p)
	t.forgetOld() // it may have ended already
	return p, nil
}

func (t *Table) takePlace() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	running := len(t.processes) - len(t.ended())
	if t.starting+running >= maxRunning {
		return api.Errorf(api.CodeQuotaExceeded, "the sandbox already has %d background processes; end one first", maxRunning)
	}
	t.starting++
	return nil
}

func (t *Table) ended() []*Process {
	return slices.DeleteFunc(slices.Clone(t.processes), func(p *Process) bool { return p.Result() == nil })
}

// forgetOld goes by the time of ending, or a long-lived server's result would
// be lost the moment that it came. It keeps the latest, whatever its size.
func (t *Table) forgetOld() {
	ended := t.ended()
	slices.SortFunc(ended, func(a, b *Process) int { return b.endedAt.Compare(a.endedAt) })
	bytes := 0
	for i, old := range ended {
		bytes += old.retainedBytes
		if t.detached || i >= maxEnded || i > 0 && bytes > maxRetainedBytes {
			t.processes = slices.DeleteFunc(t.processes, func(p *Process) bool { return p == old })
			old.memory.Close()
		}
	}
}

// List returns up to limit of the processes whose id is above after, oldest first, and whether there are more.
func (t *Table) List(after, limit int) (page []*Process, more bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.processes {
		if p.number <= after {
			continue
		}
		if len(page) == limit {
			return page, true
		}
		p.memory.Pin()
		page = append(page, p)
	}
	return page, false
}

// Find returns one process.
func (t *Table) Find(id string) (*Process, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.processes {
		if strconv.Itoa(p.number) == id {
			p.memory.Pin()
			return p, nil
		}
	}
	return nil, api.Errorf(api.CodeNotFound, "the sandbox has no process %.64q; only the latest that have ended are kept", id)
}

// Describe returns processes of one sandbox as callers see them.
func Describe(ctx context.Context, processes ...*Process) []api.Process {
	var now link.Counters // without an answer, no limit is known to have been hit
	running := slices.IndexFunc(processes, func(p *Process) bool { return p.Result() == nil })
	if running >= 0 {
		if usage := processes[running].lease.Usage(ctx); usage != nil {
			now = usage.Counters
		}
	}
	described := make([]api.Process, len(processes))
	for i, p := range processes {
		described[i] = p.describe(now)
	}
	return described
}
