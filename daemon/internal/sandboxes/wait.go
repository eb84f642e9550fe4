package sandboxes

import (
	"context"
	"errors"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// WaitOutcome says how a wait at the quotas ended.
type WaitOutcome string

// The ends of a wait.
const (
	WaitAdmitted  WaitOutcome = "admitted"
	WaitRefused   WaitOutcome = "refused"
	WaitExpired   WaitOutcome = "expired"
	WaitAbandoned WaitOutcome = "abandoned"
)

// waiter is a request in line for room under the quotas. The manager's lock guards it until answered is closed.
type waiter struct {
	request  Request
	answered chan struct{}
	starting *Starting
	err      error
}

// beginInTurn is Begin for a request that may wait for room.
func (m *Manager) beginInTurn(ctx context.Context, request Request) (*Starting, error) {
	if err := m.checkQuotas(request.Plan, tally{}); err != nil { // no wait can make room
		request.Abandon()
		return nil, err
	}
	w := &waiter{request: request, answered: make(chan struct{})}
	m.mu.Lock()
	m.waiting.Join(request.Plan.Caller.Owner(), w)
	m.serveWaiters()
	m.mu.Unlock()
	if !isClosed(w.answered) {
		began := time.Now()
		outcome := m.await(ctx, w)
		m.Waited(outcome, time.Since(began))
	}
	if w.err != nil {
		request.Abandon()
	}
	return w.starting, w.err
}

// await returns once the waiter is out of the line, and has a sandbox or an error.
func (m *Manager) await(ctx context.Context, w *waiter) WaitOutcome {
	seconds := w.request.Spec.WaitSeconds
	deadline := time.NewTimer(policy.Seconds(seconds))
	defer deadline.Stop()
	select {
	case <-w.answered:
	case <-deadline.C:
	case <-ctx.Done():
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.serveWaiters() // a smaller request may have been behind it
	gaveUp := !isClosed(w.answered) && m.waiting.Leave(w.request.Plan.Caller.Owner(), w)
	switch {
	case !gaveUp && w.err == nil:
		return WaitAdmitted
	case !gaveUp:
		return WaitRefused
	case ctx.Err() != nil:
		w.err = ctx.Err()
		return WaitAbandoned
	}
	obstacle := "your earlier requests were still waiting"
	if problem, ok := errors.AsType[*api.Error](m.checkQuotas(w.request.Plan, m.counted)); ok {
		obstacle = problem.Detail
	}
	w.err = api.Errorf(api.CodeQuotaExceeded, "no room came within wait_seconds (%v): %s", seconds, obstacle)
	return WaitExpired
}

// serveWaiters needs m.mu. It answers each waiter for whom there is room now, or for whom there never will be.
func (m *Manager) serveWaiters() {
	answer := func(w *waiter) bool {
		w.starting, w.err = m.admit(w.request)
		if api.CodeOf(w.err) == api.CodeQuotaExceeded && m.checkQuotas(w.request.Plan, tally{}) == nil {
			return false
		}
		close(w.answered)
		return true
	}
	for m.waiting.Serve(answer) {
	}
	m.tendPool()
}
