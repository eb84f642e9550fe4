package sandboxes

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const maxUserBytes = 256

// Lease is the use of a running sandbox. While one is held, it is not idle.
type Lease struct {
	*Sandbox
	Agent *link.Client
	Plan  *policy.Plan
	// Release can be repeated.
	Release func()
}

// Use leases the sandbox, or says why it cannot be used.
func (s *Sandbox) Use() (*Lease, error) { return s.lease(s.unworkable) }

// Keep is Use for a holder who asks nothing of the agent, so that the sandbox may be paused.
func (s *Sandbox) Keep() (*Lease, error) { return s.lease(s.unusable) }

// Pin keeps the sandbox from being idle until unpin is called, once.
func (s *Sandbox) Pin() (unpin func(), err error) {
	lease, err := s.Keep()
	if err != nil {
		return nil, err
	}
	count := func(change int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.pins += change
	}
	count(1)
	return func() {
		count(-1)
		lease.Release()
	}, nil
}

func (s *Sandbox) lease(refusal func() error) (*Lease, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := refusal(); err != nil {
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

// EnvironmentOf is Environment for a user that [Lease.User] returned.
func (l *Lease) EnvironmentOf(user *link.User, env map[string]string, tty bool) []string {
	if user == nil {
		return l.Environment(env, tty)
	}
	return l.Plan.EnvironmentOf(*user, l.machine.image, env, tty)
}

// User finds the user that a request names. It returns nil for the sandbox's own.
func (l *Lease) User(ctx context.Context, name string) (*link.User, error) {
	if name == "" || name == l.Plan.User().Name {
		return nil, nil
	}
	if !l.Plan.Root {
		return nil, api.Errorf(api.CodeForbidden, `user: only a root sandbox has other users; create one with "user": "root" and a disk`)
	}
	if len(name) > maxUserBytes {
		return nil, api.TooLarge("user", int64(len(name)), maxUserBytes)
	}
	user, err := l.Agent.User(ctx, name)
	return &user, l.ExplainTo(ctx, err)
}

// WatchDenials gathers the egress that is denied, as host:port, until stop is called.
func (l *Lease) WatchDenials() (stop func() []string) { return l.gate.Watch() }

// Context ends when the sandbox begins to stop.
func (s *Sandbox) Context() context.Context { return s.ctx }

// ExplainTo is Explain for an operation that ends with ctx, after which a failure says nothing about the link.
func (s *Sandbox) ExplainTo(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return err
	}
	return s.Explain(err)
}

// Explain turns the failure of a link into sandbox_gone, waiting for the
// reason if need be. Other errors pass through.
func (s *Sandbox) Explain(err error) error {
	if !linkFailed(err) && (!errors.Is(err, context.Canceled) || s.ctx.Err() == nil) {
		return err
	}
	box := s.currentMachine()
	if box == nil && s.ctx.Err() == nil {
		return err // the launch failed, and there is no link whose end would end the sandbox
	}
	if s.ctx.Err() == nil {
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

func linkFailed(err error) bool {
	return errors.Is(err, link.ErrClosed) || errors.Is(err, link.ErrProtocol)
}
