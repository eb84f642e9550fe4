package sandboxes

import (
	"context"
	"errors"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const (
	// cleanupPatience is how long a caller waits to hear that a removal succeeded.
	cleanupPatience = 2500 * time.Millisecond
	// exitPatience is the agent's time to exit by itself, before the engine is told to kill it.
	exitPatience = 500 * time.Millisecond
	firstRetry   = 100 * time.Millisecond
	longestRetry = 3 * time.Second
)

// live is the one goroutine that takes a sandbox from its launch to gone.
func (s *Sandbox) live(request Request, warm *machine, launched chan<- error) {
	made, err := s.launch(request, warm)
	launched <- err
	// If the link failed the launch, Await is waiting to hear why.
	if err == nil || s.machine != nil && linkFailed(err) {
		select {
		case <-s.ctx.Done():
		case <-s.machine.link.Done():
			if s.ctx.Err() == nil {
				s.endAs(s.diagnose())
			}
		}
	}
	<-s.ctx.Done() // after any other error, Await ends it
	mayGo := s.saveAtEnd()
	s.detachAll()
	scrubbed := s.scrubAtEnd()
	removed := !scrubbed && mayGo && (!made || s.removeContainer())
	s.origin.Close()
	s.memory.Close()
	if scrubbed || removed {
		s.finish(api.Cleanup{ContainerRemoved: removed, Scrubbed: scrubbed})
	}
}

func (s *Sandbox) removeContainer() bool {
	m := s.manager
	id := s.ID
	if s.machine != nil {
		id = s.machine.id // of its first sandbox
	}
	if !m.remove(s.Owner(), id, s.machine, s.noteFailure) {
		return false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.pool.booked, id)
	return true
}

// diagnose finds why a link closed that we did not close.
func (s *Sandbox) diagnose() containers.Ending {
	fault := s.machine.link.Fault()
	if fault == nil || errors.Is(fault, link.ErrSilent) {
		return s.machine.instance.Ending(s.ctx)
	}
	s.manager.LogFor(s.Owner()).WithField("sandbox_id", s.ID).WithError(fault).Warn("destroying a sandbox whose agent misbehaves")
	if errors.Is(fault, link.ErrUnresponsive) {
		return containers.Ending{Reason: api.EndFailed, Detail: "it stopped answering"}
	}
	return containers.Ending{Reason: api.EndFailed}
}

// endAs is End with a detail, which stands only if its reason does.
func (s *Sandbox) endAs(ending containers.Ending) {
	s.endIf(func() api.EndReason {
		if s.record.EndReason == "" {
			s.record.EndDetail = ending.Detail
		}
		return ending.Reason
	})
}

// End begins to destroy the sandbox, and needs nothing from the engine to kill its
// processes, unless they are frozen. It can be repeated: the first reason stands.
func (s *Sandbox) End(reason api.EndReason) { s.endIf(func() api.EndReason { return reason }) }

// endIf calls decide under the lock, and ends the sandbox unless it gives no reason.
func (s *Sandbox) endIf(decide func() api.EndReason) {
	m := s.manager
	// Under the manager's lock too, so that whoever sees the ending finds the name and the quota free.
	m.mu.Lock()
	defer m.mu.Unlock()
	ended := false
	s.update(func() {
		wasRunning := s.record.State == api.StateRunning
		reason := decide()
		if reason == "" || !s.advance(api.StateStopping) {
			return
		}
		s.scrubs = wasRunning && s.mayScrub(reason)
		if s.noteEnd(wasRunning, reason) || s.scrubs {
			m.lingering[s] = true
		} else {
			m.counted.remove(s)
			s.cut()
		}
		s.record.EndReason = reason
		s.record.Paused = false
		s.record.Cleanup = s.cleanup(api.Cleanup{Status: api.CleanupPending, Reason: s.pendingReason()})
		if s.timer != nil {
			s.timer.Stop()
		}
		delete(m.admitted, s)
		s.cancel()
		ended = true
	})
	if ended {
		m.noteVacancy()
	}
}

func (s *Sandbox) pendingReason() string {
	if s.scrubs {
		return "its container has yet to be scrubbed or removed"
	}
	return s.manager.engineName + " has yet to confirm the removal"
}

// awaitExit also returns once needless is closed. It does not wait for a frozen agent, which cannot see its link close.
func (b *machine) awaitExit(needless <-chan struct{}) {
	if b != nil && b.instance.Exited() != nil && !b.frozen.Load() {
		select {
		case <-b.instance.Exited():
		case <-needless:
		case <-time.After(exitPatience):
		}
	}
}

// AwaitExit waits a moment for word that an ended sandbox's processes are dead, and says whether it came.
func (s *Sandbox) AwaitExit() bool {
	box := s.currentMachine()
	box.awaitExit(s.gone)
	return box == nil || box.dead() || isClosed(s.gone)
}

// AwaitDeath waits until an ended sandbox's processes are known to be dead, and says whether they are by the end of ctx.
func (s *Sandbox) AwaitDeath(ctx context.Context) bool {
	box := s.currentMachine()
	if box == nil {
		return true // without a machine, nothing but an agent has run
	}
	select {
	case <-box.instance.Exited():
		return true
	case <-s.gone:
		return true
	case <-ctx.Done():
	case <-s.manager.ctx.Done():
	}
	return false
}

func (s *Sandbox) currentMachine() *machine {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.machine
}

// remove asks the engine until it confirms that the container is gone, and says
// whether it did before the manager stopped. box is nil if the launch failed.
func (m *Manager) remove(owner policy.Owner, id string, box *machine, failed func(error)) bool {
	container := containers.Listed{SandboxID: id}
	if box != nil {
		container.ContainerID = box.instance.ID()
	}
	box.awaitExit(nil)
	for pause := firstRetry; ; pause = min(2*pause, longestRetry) {
		err := m.removeOnce(owner, container)
		if err == nil {
			return true
		}
		if m.ctx.Err() != nil {
			return false
		}
		failed(err)
		select {
		case <-time.After(pause):
		case <-m.ctx.Done():
			return false
		}
	}
}

func (m *Manager) removeOnce(owner policy.Owner, container containers.Listed) error {
	leave, err := m.removals.Enter(m.ctx, owner)
	if err != nil {
		return err
	}
	err = m.Engine.Remove(m.ctx, container.SandboxID)
	leave()

	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.failing, container.SandboxID)
	if err != nil {
		m.failing[container.SandboxID] = Stuck{container, containers.Reason(err)}
	}
	return err
}

func (s *Sandbox) noteFailure(err error) {
	cleanup := api.Cleanup{Status: api.CleanupPending, Reason: containers.Reason(err)}
	if errors.Is(err, containers.ErrRefused) {
		cleanup.Status = api.CleanupFailed
	}
	s.update(func() {
		cleanup.ProcessesEnded = s.machine.dead()
		cleanup.Saved = s.save.status
		if cleanup.Status == api.CleanupFailed && s.record.Cleanup.Status != api.CleanupFailed {
			s.Emit(api.EventSandboxCleanup, events.Cleanup{Cleanup: cleanup, EndReason: s.record.EndReason, EndDetail: s.record.EndDetail})
		}
		s.record.Cleanup = s.cleanup(cleanup)
	})
}

// finish records that nothing is left, and what became of the container.
func (s *Sandbox) finish(cleanup api.Cleanup) {
	cleanup.Status = api.CleanupSucceeded
	cleanup.ProcessesEnded = true
	s.update(func() {
		s.advance(api.StateGone)
		s.record.Cleanup = s.cleanup(cleanup)
		if s.recorded {
			s.Emit(api.EventSandboxCleanup, events.Cleanup{Cleanup: *s.record.Cleanup, EndReason: s.record.EndReason, EndDetail: s.record.EndDetail})
		}
	})
	s.manager.mu.Lock()
	s.manager.live.remove(s)
	delete(s.manager.inherited, s.ID)
	s.manager.pool.wake()
	s.manager.mu.Unlock()
	s.cancel()
	close(s.gone)
}

// AwaitCleanup waits a bounded time for the removal of a sandbox that has been
// ended, and returns what is confirmed by then.
func (s *Sandbox) AwaitCleanup(ctx context.Context) api.Cleanup {
	select {
	case <-s.gone:
	case <-ctx.Done():
	case <-time.After(cleanupPatience):
	}
	return *s.Describe().Cleanup
}
