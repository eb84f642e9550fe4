package sandboxes

import (
	"context"
	"maps"
	"time"

	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// warmRetry spaces out attempts that fail, since each holds up every profile's refill.
const warmRetry = 5 * time.Minute

// WarmUp starts a Python in an attested container that is no sandbox's, and
// returns within a bounded time. What it starts must end with the link.
// The sandbox that gets the container can [Take] it.
type WarmUp func(ctx context.Context, agent *link.Client, python policy.Python, workdir string, env []string) (Attachment, error)

// warmFirst starts the Python that a spare's profile asks for, before anybody can take the spare.
func (m *Manager) warmFirst(s *spare) {
	profile := s.plan.Profile
	m.mu.Lock()
	due := profile.Python.Warm != "" && m.mayWarm(s.shape)
	m.mu.Unlock()
	if !due {
		return
	}
	err := m.warm(s.machine, s.plan, s.shape, profile.Python)
	if err != nil && s.shape == defaultShape(profile) && m.pool.ctx.Err() == nil {
		m.Log.WithField("profile", profile.Name).WithError(err).Error("python.warm failed, so this profile's cells start cold; check python.imports against the image")
	}
}

// warmInPlace needs m.mu. It starts an interpreter in a spare that is ready. Only a one-off cell
// can take that spare, and loses nothing by waiting for an interpreter that it would start itself.
func (m *Manager) warmInPlace(s *spare) {
	if !m.mayWarm(s.shape) {
		return
	}
	box, plan, wanted := s.machine, s.plan, s.shape
	done := make(chan struct{})
	box.warming = done
	m.workers.Go(func() {
		defer close(done)
		_ = m.warm(box, plan, wanted, policy.Python{Warm: policy.WarmInterpreter}) // the cell then finds out for itself
	})
}

// mayWarm needs m.mu.
func (m *Manager) mayWarm(wanted shape) bool {
	maps.DeleteFunc(m.pool.warmFailed, func(_ shape, at time.Time) bool { return time.Since(at) >= warmRetry })
	return m.WarmUp != nil && m.pool.warmFailed[wanted].IsZero()
}

// warm leaves a container whose Python fails in the pool.
func (m *Manager) warm(box *machine, plan *policy.Plan, wanted shape, python policy.Python) error {
	warmed, err := m.WarmUp(m.pool.ctx, box.link, python, plan.Workdir, plan.Environment(box.image, nil, false))
	if err == nil {
		box.warmed = warmed
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !isClosed(box.link.Done()) { // else the spare was dropped meanwhile
		m.pool.warmFailed[wanted] = time.Now()
	}
	return err
}

// awaitPython returns once nothing is being started in the machine any more, or ctx has ended.
func (b *machine) awaitPython(ctx context.Context) Attachment {
	if b.warming == nil {
		return nil
	}
	select {
	case <-b.warming:
		return b.warmed
	case <-ctx.Done():
		return nil
	}
}

func closedSignal() chan struct{} {
	signal := make(chan struct{})
	close(signal)
	return signal
}
