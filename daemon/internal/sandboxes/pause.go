package sandboxes

import (
	"context"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
)

// takeControls waits until nothing else is pausing, resuming or saving the sandbox, which must be running then.
func (s *Sandbox) takeControls(ctx context.Context) (leave func(), err error) {
	select {
	case s.controls <- struct{}{}:
	case <-s.ctx.Done():
		return nil, s.Running()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	leave = func() { <-s.controls }
	if err := s.Running(); err != nil {
		leave()
		return nil, err
	}
	return leave, nil
}

// Running returns nil if the sandbox is, paused or not.
func (s *Sandbox) Running() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unusable()
}

// Awake returns nil if the sandbox is running, and is not paused.
func (s *Sandbox) Awake() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unworkable()
}

// unworkable needs s.mu.
func (s *Sandbox) unworkable() error {
	if s.record.State == api.StateRunning && s.record.Paused {
		return api.Errorf(api.CodeConflict, "the sandbox %s is paused; resume it first", s.ID)
	}
	return s.unusable()
}

// Pause freezes every process, and the timeouts of their commands. It can be repeated.
func (s *Sandbox) Pause(ctx context.Context) error {
	leave, err := s.takeControls(ctx)
	if err != nil {
		return err
	}
	defer leave()
	if err := s.manager.Supports(api.FeaturePause); err != nil {
		return err
	}
	box := s.machine
	if s.Describe().Paused {
		return s.Explain(box.freeze(ctx)) // a resume that failed may have thawed it
	}
	err = box.link.Hold(false)
	if err == nil {
		err = box.freeze(ctx)
	}
	if err != nil {
		box.undoFailedFreeze(ctx)
		return s.Explain(err)
	}
	return s.setPaused(true)
}

// undoFailedFreeze does not know whether the container froze. If it did and stays so, its agent misses a deadline, and it ends.
func (b *machine) undoFailedFreeze(ctx context.Context) {
	_ = b.thaw(ctx)
	if b.link.Release() == nil {
		b.frozen.Store(false)
	}
}

// Resume undoes a Pause. It can be repeated.
func (s *Sandbox) Resume(ctx context.Context) error {
	leave, err := s.takeControls(ctx)
	if err != nil {
		return err
	}
	defer leave()
	if !s.Describe().Paused {
		return nil
	}
	return s.moveOn(ctx)
}

// moveOn needs the controls. It lets a sandbox that was held run again. One that stays frozen is paused, and says so.
func (s *Sandbox) moveOn(ctx context.Context) error {
	if err := s.machine.thaw(ctx); err != nil {
		if ended := s.setPaused(true); ended != nil {
			return ended
		}
		return err
	}
	if err := s.machine.link.Release(); err != nil {
		return s.Explain(err)
	}
	return s.setPaused(false)
}

func (s *Sandbox) setPaused(paused bool) (err error) {
	s.update(func() {
		err = s.unusable()
		if err != nil || s.record.Paused == paused {
			return
		}
		s.record.Paused = paused
		change := api.EventSandboxResumed
		if paused {
			change = api.EventSandboxPaused
		}
		s.Emit(change, events.Paused{})
	})
	return err
}

// freeze needs the link held.
func (b *machine) freeze(ctx context.Context) error {
	freezer, can := b.instance.(containers.Freezer)
	if !can {
		return api.Errorf(api.CodeUnenforceable, "this engine cannot pause a sandbox")
	}
	if b.surelyFrozen {
		return nil
	}
	b.frozen.Store(true) // first, since a call that fails may have done it
	err := freezer.Freeze(ctx)
	b.surelyFrozen = err == nil
	return err
}

func (b *machine) thaw(ctx context.Context) error {
	if !b.frozen.Load() {
		return nil
	}
	b.surelyFrozen = false
	err := b.instance.(containers.Freezer).Thaw(ctx)
	b.frozen.Store(err != nil)
	return err
}
