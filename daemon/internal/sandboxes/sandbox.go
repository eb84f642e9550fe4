package sandboxes

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/disks"
	"github.com/sandboxd/sandboxd/daemon/internal/egress"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/registry"
	"github.com/sandboxd/sandboxd/daemon/internal/templates"
)

// successors is the whole lifecycle.
var successors = map[api.State][]api.State{
	api.StateCreating: {api.StateRunning, api.StateStopping},
	api.StateRunning:  {api.StateStopping},
	api.StateStopping: {api.StateGone},
}

// IdleBytes is about what the daemon holds for a sandbox in which nothing happens.
const IdleBytes = 128 << 10

// Sandbox is one sandbox, live or ended. It is safe for concurrent use.
type Sandbox struct {
	ID string

	manager     *Manager
	subject     events.Subject
	name        string
	key         string // its place in a listing
	memoryBytes int64
	diskBytes   int64
	created     time.Time
	gate        *egress.Gate
	memory      *fair.Account     // nil for a sandbox of an earlier daemon
	spec        api.Spec          // as it was asked for
	request     Request           // what decided its container
	origin      *templates.Source // has no content unless it started from a template
	// ctx ends when the sandbox begins to stop.
	ctx    context.Context
	cancel context.CancelFunc
	// linked ends at that same moment, or after the sandbox's last save or a scrub that failed. That cuts the link.
	linked    context.Context
	cut       context.CancelFunc
	announced chan struct{}
	gone      chan struct{}
	// controls is held to pause, resume or save it.
	controls chan struct{}
	save     lastSave
	// scrubs is set before ctx ends, if its container is to be scrubbed. disown then keeps linked from cutting the link.
	scrubs bool
	disown func() bool
	// patching orders changes of the network, which wait for the agent.
	patching sync.Mutex

	mu sync.Mutex
	// What these point to is replaced, never changed, since copies are handed out.
	record      api.Sandbox
	attestation *api.Attestation
	plan        *policy.Plan
	recorded    bool // whether the registry knows of it
	machine     *machine
	attachments map[reflect.Type]Attachment
	usage       *usageQuery
	disk        *disks.Watch // nil without one
	expiry
}

func (m *Manager) fromRecord(record registry.Record) *Sandbox {
	sandbox := record.Sandbox
	s := &Sandbox{
		ID: sandbox.ID, manager: m, name: sandbox.Name, key: registry.Key(sandbox), created: sandbox.CreatedAt,
		memoryBytes: sandbox.Limits.MemoryBytes, diskBytes: sandbox.Limits.DiskBytes,
		subject: events.About(policy.SandboxOwner(sandbox), sandbox.ID),
		gone:    make(chan struct{}), record: sandbox, attestation: record.Attestation, recorded: true,
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.linked, s.cut = context.WithCancel(context.Background())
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
		sandbox.Cleanup = new(*cleanup)
		sandbox.Cleanup.ProcessesEnded = true
	}
	return sandbox
}

// Owner is whose sandbox it is.
func (s *Sandbox) Owner() policy.Owner {
	return s.subject.Owner()
}

// Spec returns what would ask for a sandbox like this one, as it is now, with no name and no files.
func (s *Sandbox) Spec() api.Spec {
	s.mu.Lock()
	defer s.mu.Unlock()
	return api.Spec{
		Profile: s.record.Profile, Env: s.spec.Env, Workdir: s.spec.Workdir, Labels: s.record.Labels, Owner: s.spec.Owner, Limits: s.spec.Limits,
		Network: s.record.Network, TTLSeconds: s.spec.TTLSeconds, IdleSeconds: s.spec.IdleSeconds, User: s.spec.User, Debug: s.spec.Debug,
	}
}

// ForJob says whether the sandbox runs a job, and so must take nothing else from its owner.
func (s *Sandbox) ForJob() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.plan != nil && s.plan.ForJob
}

// count needs s.mu. It has what the sandbox holds of its request counted against its owner.
// That is never refused, since the quotas bound the sandboxes.
func (s *Sandbox) count() {
	// The rules are held as text in the record and the policy, and parsed.
	s.memory.Overdraw(IdleBytes + fair.SizeOf(s.plan.Env) + fair.SizeOf(s.record.Labels) + 4*fair.SizeOf(s.record.Network))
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
	err := api.Errorf(api.CodeSandboxGone, "the sandbox %s %s; create a new one", s.ID, Fate(s.record.EndReason, s.record.EndDetail))
	err.EndDetail = s.record.EndDetail
	err.EndReason = s.record.EndReason
	return err
}

// Fate completes the sentence "The sandbox ...".
func Fate(reason api.EndReason, detail string) string {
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
	case api.EndDiskExceeded:
		return "wrote more than its disk, or the host's, had room for"
	case api.EndLost:
		return "was lost: " + cmp.Or(detail, "its container ended")
	}
	if detail != "" {
		return "failed, and was destroyed: " + detail
	}
	return "failed, and was destroyed"
}
