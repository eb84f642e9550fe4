package sandboxes

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/egress"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/registry"
)

// successors is the whole lifecycle.
var successors = map[api.State][]api.State{
	api.StateCreating: {api.StateRunning, api.StateStopping},
	api.StateRunning:  {api.StateStopping},
	api.StateStopping: {api.StateGone},
}

// usagePatience keeps one stuck sandbox from holding up a listing.
const usagePatience = time.Second

// Sandbox is one sandbox, live or ended. It is safe for concurrent use.
type Sandbox struct {
	ID string

	manager     *Manager
	subject     events.Subject
	name, owner string
	memoryBytes int64
	created     time.Time
	gate        *egress.Gate
	// ctx ends when the sandbox begins to stop, which cuts the link.
	ctx    context.Context
	cancel context.CancelFunc
	gone   chan struct{}
	// patching orders changes of the network, which wait for the agent.
	patching sync.Mutex

	mu sync.Mutex
	// What these point to is replaced, never changed, since copies are handed out.
	record      api.Sandbox
	attestation *api.Attestation
	plan        *policy.Plan
	recorded    bool // whether the registry knows of it
	machine     *machine
	expiry
}

func (m *Manager) fromRecord(record registry.Record) *Sandbox {
	sandbox := record.Sandbox
	s := &Sandbox{
		ID: sandbox.ID, manager: m, name: sandbox.Name, memoryBytes: sandbox.Limits.MemoryBytes,
		subject: events.Subject{UID: sandbox.UID, Tenant: sandbox.Tenant, SandboxID: sandbox.ID},
		gone:    make(chan struct{}), record: sandbox, attestation: record.Attestation, recorded: true,
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	if sandbox.State == api.StateGone {
		s.cancel()
		close(s.gone)
	}
	return s
}

// update makes a change under the lock, and has the registry store the outcome.
func (s *Sandbox) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	final := s.record.State == api.StateGone
	change()
	if s.recorded && !final {
		s.manager.Registry.Put(registry.Record{Sandbox: s.record, Attestation: s.attestation})
	}
}

// advance needs s.mu. It says whether the step was one that the lifecycle has.
func (s *Sandbox) advance(to api.State) bool {
	if !slices.Contains(successors[s.record.State], to) {
		return false
	}
	s.record.State = to
	return true
}

// Emit logs an event about the sandbox.
func (s *Sandbox) Emit(eventType api.EventType, data any) {
	s.manager.Events.Emit(s.subject, eventType, data)
}

// Describe returns the sandbox as callers see it, without its usage.
func (s *Sandbox) Describe() api.Sandbox {
	s.mu.Lock()
	defer s.mu.Unlock()
	sandbox := s.record
	if cleanup := sandbox.Cleanup; cleanup != nil && !cleanup.ProcessesEnded && s.machine.dead() {
		sandbox.Cleanup = &api.Cleanup{Status: cleanup.Status, ProcessesEnded: true, Reason: cleanup.Reason}
	}
	return sandbox
}

// Usage asks a running sandbox what it uses. It returns nil if no answer comes in time.
func (s *Sandbox) Usage(ctx context.Context) *api.SandboxUsage {
	s.mu.Lock()
	box, running := s.machine, s.record.State == api.StateRunning
	s.mu.Unlock()
	if !running {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, usagePatience)
	defer cancel()
	usage, err := box.instance.Usage(ctx)
	if err != nil {
		return nil
	}
	return &usage.SandboxUsage
}

// Attestation returns the latest attestation, which outlives the sandbox.
func (s *Sandbox) Attestation() (api.Attestation, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.attestation == nil || s.record.State == api.StateCreating {
		return api.Attestation{}, s.unusable()
	}
	return *s.attestation, nil
}

// unusable needs s.mu. It returns nil for a running sandbox.
func (s *Sandbox) unusable() error {
	switch s.record.State {
	case api.StateRunning:
		return nil
	case api.StateCreating:
		return api.Errorf(api.CodeConflict, "the sandbox %s is still being created; try again when its state is running", s.ID)
	}
	err := api.Errorf(api.CodeSandboxGone, "the sandbox %s %s; create a new one", s.ID, Fate(s.record.EndReason))
	err.EndReason = s.record.EndReason
	return err
}

// Fate completes the sentence "The sandbox ...".
func Fate(reason api.EndReason) string {
	switch reason {
	case api.EndFinished:
		return "has finished its work"
	case api.EndDeleted:
		return "was deleted"
	case api.EndExpired:
		return "reached the end of its lifetime"
	case api.EndIdle:
		return "was idle for too long"
	case api.EndUntethered:
		return "ended with its tether"
	case api.EndDaemonStopped:
		return "ended when the daemon stopped"
	case api.EndOOMKilled:
		return "ran out of memory, which its files count against too"
	case api.EndLost:
		return "was lost: its container ended"
	}
	return "failed, and was destroyed"
}

// Lease is the use of a running sandbox. While one is held, it is not idle.
type Lease struct {
	*Sandbox
	Agent *link.Client
	Plan  *policy.Plan
	// Release can be repeated.
	Release func()
}

// Use leases the sandbox, or says why it cannot be used.
func (s *Sandbox) Use() (*Lease, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.unusable(); err != nil {
		return nil, err
	}
	s.leases++
	return &Lease{Sandbox: s, Agent: s.machine.link, Plan: s.plan, Release: sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.leases--
		s.active = time.Now()
		s.rearm()
	})}, nil
}

// Environment returns the whole environment for a command that adds env.
func (l *Lease) Environment(env map[string]string, tty bool) []string {
	return l.Plan.Environment(l.machine.image, env, tty)
}

// WatchDenials gathers the egress that is denied, as host:port, until stop is called.
func (l *Lease) WatchDenials() (stop func() []string) { return l.gate.Watch() }

// Context ends when the sandbox begins to stop.
func (s *Sandbox) Context() context.Context { return s.ctx }

// Explain turns the failure of a link into sandbox_gone, waiting for the
// reason if need be. Other errors pass through.
func (s *Sandbox) Explain(err error) error {
	linkFailed := errors.Is(err, link.ErrClosed) || errors.Is(err, link.ErrProtocol)
	if !linkFailed && (!errors.Is(err, context.Canceled) || s.ctx.Err() == nil) {
		return err
	}
	s.mu.Lock()
	box := s.machine
	s.mu.Unlock()
	if box != nil && !isClosed(box.link.Done()) && s.ctx.Err() == nil {
		// yamux fails its streams a moment before it reports its own end. If it
		// does not follow, the agent dropped one stream, and cannot be relied on.
		select {
		case <-box.link.Done():
		case <-time.After(time.Second):
			box.link.Break(err)
		}
	}
	<-s.ctx.Done()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unusable()
}
