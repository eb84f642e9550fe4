// Package sandboxes is the lifecycle: it admits, pools, launches, expires,
// destroys and reconciles sandboxes.
package sandboxes

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/disks"
	"github.com/sandboxd/sandboxd/daemon/internal/egress"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/images"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/registry"
	"github.com/sandboxd/sandboxd/daemon/internal/templates"
)

// Options are a Manager's collaborators.
type Options struct {
	Engine    containers.Engine
	Images    *images.Store
	Templates *templates.Store
	Registry  *registry.Registry
	Events    *events.Log
	Network   egress.Network
	Budget    *fair.Budget
	Config    func() *config.Config
	// WarmUp may be nil, and then the pool starts no Python.
	WarmUp WarmUp
	// IdleCores says how many of the host's cores have nothing to do. If it is nil, none has.
	IdleCores func() int
	// Waited, if set, is told of each wait at the quotas as it ends.
	Waited func(WaitOutcome, time.Duration)
	Log    logrus.FieldLogger
	// LogFor takes the lines that a caller can cause, so that it can limit them. If it is nil, Log does.
	LogFor func(policy.Owner) *logrus.Entry
}

// Manager owns every sandbox of one daemon.
type Manager struct {
	Options
	// ctx ends when the manager gives up on what is still being removed.
	ctx     context.Context
	abandon context.CancelFunc
	workers sync.WaitGroup

	engineName string
	warden     *disks.Warden // nil for an engine that has no disks
	// Bursts take turns here: an engine gets no faster with more at once, and would miss its deadlines.
	starts, removals *fair.Queue
	coldStarts       atomic.Int32 // callers who wait for the engine, to whom the pool yields
	// rescues are the sandboxes of an earlier daemon whose disks are to be saved.
	rescues []*Sandbox

	sweeping chan struct{} // held for a sweep
	swept    chan struct{} // closed by the first that reaches the engine
	vacated  chan struct{}
	stopping chan struct{} // closed when stopped is set

	// mu may be taken before a Sandbox's own lock, never after it.
	mu        sync.Mutex
	live      roster
	admitted  map[*Sandbox]bool // creating or running, so counted against quotas
	lingering map[*Sandbox]bool // ended, and still counted, since they keep their memory for a save or a scrub
	counted   tally             // of the admitted and the lingering
	waiting   fair.Line[*waiter]
	holds     map[templates.Key]*hold
	inherited map[string]*Sandbox // left by an earlier daemon, until a sweep confirms their removal
	strays    []Stuck             // what the last sweep could not remove
	failing   map[string]Stuck    // likewise for remove, by the sandbox's id
	pool      pool
	draining  bool
	stopped   bool
}

// New takes over the registry. What an earlier daemon left unfinished has
// ended, since its links are gone; the first Sweep confirms the removal.
func New(options Options) (*Manager, error) {
	left, err := options.Registry.Unfinished()
	if err != nil {
		return nil, err
	}
	if options.LogFor == nil {
		log := options.Log.WithFields(nil)
		options.LogFor = func(policy.Owner) *logrus.Entry { return log }
	}
	if options.Waited == nil {
		options.Waited = func(WaitOutcome, time.Duration) {}
	}
	if options.IdleCores == nil {
		options.IdleCores = func() int { return 0 }
	}
	engine := options.Engine.Describe()
	m := &Manager{
		Options: options, engineName: engine.Name, starts: fair.NewQueue(engine.Width), removals: fair.NewQueue(2 * engine.Width),
		sweeping: make(chan struct{}, 1), swept: make(chan struct{}), vacated: make(chan struct{}, 1), stopping: make(chan struct{}),
		lingering: map[*Sandbox]bool{}, counted: newTally(), holds: map[templates.Key]*hold{},
		live: newRoster(), admitted: map[*Sandbox]bool{}, inherited: map[string]*Sandbox{}, failing: map[string]Stuck{}, pool: newPool(),
	}
	if _, hasDisks := options.Engine.(containers.Disks); hasDisks {
		storage, _ := options.Engine.(containers.Storage)
		m.warden = disks.New(storage, func() int64 { return m.Config().Quotas.DiskFloorBytes }, m.Log)
	}
	m.ctx, m.abandon = context.WithCancel(context.Background())
	for _, record := range left {
		s := m.fromRecord(record)
		if s.advance(api.StateStopping) {
			s.record.EndReason = api.EndDaemonStopped
		}
		s.record.Paused = false
		s.record.Cleanup = cmp.Or(s.record.Cleanup, &api.Cleanup{})
		s.cancel()
		m.live.add(s)
		m.inherited[s.ID] = s
	}
	return m, m.inheritSaves()
}

// Find returns the caller's sandbox with that id or name, live or ended.
// Another's is not found. Finding one counts as activity.
func (m *Manager) Find(caller policy.Principal, ref string) (*Sandbox, error) {
	s := m.findLive(caller, ref)
	if s == nil || s.ID != ref && s.ctx.Err() != nil {
		// A name's last sandbox may be gone while an earlier one is still being removed.
		record, err := m.Registry.Find(caller.Owner(), ref)
		if err != nil {
			return nil, err
		}
		gone := record != nil && record.Sandbox.State == api.StateGone
		if gone && (s == nil || record.Sandbox.CreatedAt.After(s.created)) {
			s = m.fromRecord(*record)
		}
	}
	if s == nil || !caller.Sees(s.Owner()) {
		return nil, api.Errorf(api.CodeNotFound, "you have no sandbox with the id or name %.200q", ref)
	}
	s.touch()
	return s, nil
}

// findLive takes a name to mean the last sandbox that had it, which may be stopping.
func (m *Manager) findLive(caller policy.Principal, ref string) *Sandbox {
	m.mu.Lock()
	defer m.mu.Unlock()
	return cmp.Or(m.live.byID[ref], m.live.lastNamed(caller.Owner(), ref))
}

// named needs m.mu. It returns the sandbox that holds a name now.
func (m *Manager) named(caller policy.Principal, name string) *Sandbox {
	if s := m.live.lastNamed(caller.Owner(), name); m.admitted[s] {
		return s
	}
	return nil
}

// Stats counts what the manager holds.
type Stats struct {
	Admitted, Stopping, Pooled int
	Waiting                    int   // requests in line at the quotas
	MemoryBytes                int64 // the sum of the admitted sandboxes' limits
	Draining                   bool
}

// Stats takes the manager's lock, so an answer also shows that it is not stuck.
func (m *Manager) Stats() Stats {
	m.mu.Lock()
	defer m.mu.Unlock()
	stats := Stats{
		Admitted: len(m.admitted), Stopping: len(m.live.byID) - len(m.admitted), Pooled: len(m.pool.ready), Waiting: m.waiting.Len(),
		MemoryBytes: m.counted.used[everybody].MemoryBytes, Draining: m.draining,
	}
	for s := range m.lingering {
		stats.MemoryBytes -= s.memoryBytes
	}
	return stats
}

// Vacated tells its one reader, the job queue, that a sandbox has stopped counting against the quotas.
func (m *Manager) Vacated() <-chan struct{} { return m.vacated }

// noteVacancy needs m.mu, and no sandbox's lock.
func (m *Manager) noteVacancy() {
	m.serveWaiters()
	select {
	case m.vacated <- struct{}{}:
	default:
	}
}

// Drain turns the refusal of new sandboxes on or off. Those that exist keep working, but
// those with a persist only until they are idle. Jobs that were accepted still get theirs.
func (m *Manager) Drain(on bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.draining = on
	for s := range m.admitted {
		s.setDraining(on)
	}
	m.serveWaiters()
}

// EndAll ends every sandbox for good, and waits for their saves until ctx ends. It can be repeated.
func (m *Manager) EndAll(ctx context.Context) {
	m.mu.Lock()
	if !m.stopped {
		close(m.stopping)
	}
	m.stopped = true
	m.draining = true
	m.serveWaiters()
	live := slices.Collect(maps.Values(m.live.byID))
	m.mu.Unlock()
	m.pool.stop()
	for _, s := range live {
		s.End(api.EndDaemonStopped)
	}
	if !isClosed(m.swept) {
		return // no sandbox has started, and no rescue
	}
	for _, s := range live {
		s.AwaitSave(ctx)
	}
}

// Stop is EndAll, and waits for the removals too. What it cannot confirm stays in the registry for the next start.
func (m *Manager) Stop(ctx context.Context) error {
	m.EndAll(ctx)
	defer context.AfterFunc(ctx, m.abandon)()
	done := make(chan struct{})
	go func() {
		m.workers.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-ctx.Done(): // a call to the engine is stuck, and cannot be called back
	}
	m.abandon()
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.live.byID)+len(m.pool.booked) > 0 {
		return fmt.Errorf("no workload is left running, but %s has not confirmed every removal; the next start or `sandboxd sweep` will", m.engineName)
	}
	return nil
}
