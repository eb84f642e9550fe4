package sandboxes

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"regexp"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/templates"
)

var idPattern = regexp.MustCompile(`^sb-[0-9a-f]{16}$`)

func newID() string {
	var random [8]byte
	_, _ = rand.Read(random[:]) // never fails
	return "sb-" + hex.EncodeToString(random[:])
}

// Fill puts files into a new sandbox.
type Fill func(context.Context, *link.Client) error

// Request asks for a sandbox.
type Request struct {
	Spec api.Spec
	// Plan is from Manager.Plan, for the same spec. It says whose the sandbox is.
	Plan *policy.Plan
	// Fill, if set, runs after attestation and before the sandbox is announced.
	Fill Fill
	// Brief says that nobody learns the id before the sandbox has ended. A warm
	// one then need not wait for its record, as the sweep goes by labels.
	Brief bool
	// Cold passes over the pool.
	Cold bool
	// Python says that the sandbox is for a one-off cell, so that an interpreter may be waiting in it.
	Python bool

	// These come from Prepare, and may be nil.
	origin *templates.Source
	hold   *hold
}

// Plan checks a spec against its profile, with no I/O.
func (m *Manager) Plan(caller policy.Principal, spec api.Spec) (*policy.Plan, error) {
	if spec.Name != "" && (!policy.ValidName(spec.Name) || idPattern.MatchString(spec.Name)) {
		return nil, api.Errorf(api.CodeInvalidRequest, "name: must be %s, and must not look like an id", policy.NameRule)
	}
	return policy.NewPlan(m.Config().Profiles, caller, spec)
}

// Start is Begin, once there has been a first sweep. It waits for room if the spec asks for that.
func (m *Manager) Start(ctx context.Context, request Request) (*Starting, error) {
	if err := m.AwaitSweep(ctx); err != nil {
		request.Abandon()
		return nil, err
	}
	if request.Spec.WaitSeconds > 0 {
		return m.beginInTurn(ctx, request)
	}
	return m.Begin(request)
}

// Named returns the caller's running sandbox with that name, or nil. It waits for one that is being created.
func (m *Manager) Named(ctx context.Context, caller policy.Principal, name string) (*Sandbox, error) {
	for {
		m.mu.Lock()
		s := m.named(caller, name)
		m.mu.Unlock()
		if s == nil {
			return nil, nil
		}
		select {
		case <-s.announced:
		case <-s.ctx.Done():
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		s.touch()
		if s.Running() == nil {
			return s, nil
		}
	}
}

// Starting is a sandbox that has been admitted. Its owner must call Await or Run.
type Starting struct {
	*Sandbox
	fill     Fill
	warm     bool
	launched chan error
}

// Begin admits a sandbox and starts to make it, and never waits. There must have been a first sweep.
func (m *Manager) Begin(request Request) (*Starting, error) {
	m.mu.Lock()
	starting, err := m.admit(request)
	m.tendPool()
	m.mu.Unlock()
	if err != nil {
		request.Abandon()
	}
	return starting, err
}

// Await returns nil once the sandbox is attested and ready. After an error or a
// hang-up, whatever was made is removed.
func (s *Starting) Await(ctx context.Context) (err error) {
	select {
	case err = <-s.launched:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err == nil {
		err = s.furnish(ctx, s.fill)
	}
	if err == nil {
		err = s.announce(s.warm)
	}
	if err != nil {
		err = s.Explain(err)
		s.End(api.EndFailed)
		s.AwaitCleanup(ctx)
	}
	return err
}

// Run sees the sandbox through one piece of work: it awaits it, lends it to work, and ends it
// whatever happens. A ctx that was cancelled with no cause of its own is a caller who hung up.
func (s *Starting) Run(ctx context.Context, work func(*Lease) error) error {
	if err := s.Await(ctx); err != nil {
		return err
	}
	lease, err := s.Use()
	if err == nil {
		err = work(lease)
		lease.Release()
	}
	switch {
	case err != nil:
		err = s.Explain(err)
		s.End(api.EndFailed)
		s.AwaitCleanup(ctx)
	case errors.Is(context.Cause(ctx), context.Canceled):
		s.End(api.EndUntethered)
	default:
		s.End(api.EndFinished)
	}
	s.AwaitSave(ctx)
	s.awaitScrub(ctx)
	return err
}
