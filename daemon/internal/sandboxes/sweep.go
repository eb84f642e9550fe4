package sandboxes

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandboxd/sandboxd/api"
)

const (
	sweepInterval = 10 * time.Second
	sweepRetry    = time.Second
	sweepWidth    = 8
)

// Swept is closed once nothing is left of an earlier daemon.
func (m *Manager) Swept() <-chan struct{} { return m.swept }

// AwaitSweep returns nil once the first sweep has succeeded, trying one if need be.
func (m *Manager) AwaitSweep(ctx context.Context) error {
	if isClosed(m.swept) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	err := m.Sweep(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return api.Errorf(api.CodeEngineUnavailable, "Docker has yet to confirm that nothing is left of the last run; check that it is healthy")
	}
	return err
}

// Sweep removes this instance's containers that no sandbox accounts for: what an
// earlier daemon left, and what Docker made after we had given up on a call.
func (m *Manager) Sweep(ctx context.Context) error {
	select {
	case m.sweeping <- struct{}{}:
		defer func() { <-m.sweeping }()
	case <-ctx.Done():
		return ctx.Err()
	}
	listed, err := m.Engine.List(ctx)
	if err != nil {
		return err
	}
	var removals errgroup.Group
	removals.SetLimit(sweepWidth)
	for _, container := range listed {
		// An id is on the books before its container is made, and until after it is removed.
		m.mu.Lock()
		s, pooled := m.live[container.SandboxID], m.pool.ids[container.SandboxID]
		accounted := pooled || s != nil && m.inherited == nil
		m.mu.Unlock()
		if !accounted {
			removals.Go(func() error { return m.Engine.RemoveListed(ctx, container) })
		}
	}
	if err := removals.Wait(); err != nil || isClosed(m.swept) {
		return err
	}
	m.mu.Lock()
	inherited := m.inherited
	m.inherited = nil
	m.mu.Unlock()
	for _, s := range inherited {
		s.finish()
	}
	close(m.swept)
	return nil
}

// Maintain sweeps, prunes and keeps the pool until ctx ends.
func (m *Manager) Maintain(ctx context.Context) {
	m.workers.Go(m.fillPool)
	var failing bool
	for pause := sweepRetry; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		cutoff := time.Now().Add(-m.Config().Retention)
		err := errors.Join(m.Sweep(ctx), m.Registry.Prune(cutoff), m.Events.Prune(cutoff))
		switch {
		case ctx.Err() != nil:
		case err != nil && !failing:
			m.Log.WithError(err).Warn("cannot reconcile; trying again until it works")
		case err == nil && failing:
			m.Log.Info("reconciled")
		}
		if failing, pause = err != nil, sweepInterval; failing {
			pause = sweepRetry
		} else {
			m.dropStaleImages(ctx)
		}
	}
}
