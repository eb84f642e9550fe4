package sandboxes

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/templates"
)

// lastSave is the save with which a sandbox that has a persist ends. The sandbox's lock guards status and remark.
type lastSave struct {
	// hold is nil for a sandbox that has no save to do.
	hold *hold
	// rescue is nil unless its disk can be saved without its agent.
	rescue *templates.Rescue
	// recording makes an ending either find the rescue, or keep it from being written.
	recording sync.Mutex
	status    api.SaveStatus
	// remark says what was not saved, if anything.
	remark string
}

var (
	errNeverRan   = errors.New("it never started")
	errOverfull   = errors.New("it wrote more than its disk, or the host's, had room for")
	errMemoryLost = errors.New("its files were in memory, and went with its processes")
	// errPostponed leaves the container for the next daemon, or for `sandboxd sweep`.
	errPostponed = errors.New("the daemon stopped first")
)

// cleanup needs s.mu. It adds what is known of the save.
func (s *Sandbox) cleanup(removal api.Cleanup) *api.Cleanup {
	removal.Saved = s.save.status
	removal.Reason = cmp.Or(s.save.remark, removal.Reason)
	return &removal
}

// noteEnd needs s.mu. It says whether the sandbox's link must stay for its save.
func (s *Sandbox) noteEnd(wasRunning bool, reason api.EndReason) (saves bool) {
	switch {
	case s.save.hold == nil:
	case !wasRunning:
		s.noteSave(errNeverRan)
	case reason == api.EndDiskExceeded:
		s.noteSave(errOverfull)
	default:
		s.save.status = api.SavePending
	}
	return s.save.status == api.SavePending
}

// noteSave needs s.mu.
func (s *Sandbox) noteSave(err error) {
	s.save.status = api.SaveSucceeded
	if err != nil {
		s.save.status = api.SaveFailed
		s.save.remark = "the files were not saved, so the template is as it was: " + containers.Reason(err)
	}
}

// saveAtEnd does the save of a sandbox that has ended, if one is due, and cuts its link. It says whether the container may go.
func (s *Sandbox) saveAtEnd() bool {
	if s.save.hold == nil {
		return true
	}
	defer s.save.hold.release()
	defer s.cut()
	if s.Describe().Cleanup.Saved == api.SavePending {
		err := s.saveByAnyMeans()
		if errors.Is(err, errPostponed) {
			return false
		}
		s.update(func() {
			s.noteSave(err)
			s.record.Cleanup = s.cleanup(*s.record.Cleanup)
		})
	}
	if s.Describe().Cleanup.Saved == api.SaveFailed {
		s.dropRescue()
	}
	return true
}

// saveByAnyMeans falls back on the disk alone, unless the files were refused for their size.
func (s *Sandbox) saveByAnyMeans() error {
	if s.machine == nil {
		return s.rescueDisk()
	}
	s.controls <- struct{}{} // for good
	err := s.whileEngineIsAway(s.saveLive, s.machine.link.Done())
	code := api.CodeOf(err)
	switch {
	case err == nil || code == api.CodeQuotaExceeded || code == api.CodeTooLarge:
		return err
	case s.save.rescue != nil:
		s.cut()
		return s.rescueDisk()
	case errors.Is(err, errPostponed):
		return errors.New("the daemon stopped before it was done")
	case code == "" || isClosed(s.machine.link.Done()):
		return errMemoryLost
	}
	return err
}

// whileEngineIsAway tries a save again and again, until that has another outcome, it has become hopeless or the daemon stops.
func (s *Sandbox) whileEngineIsAway(save func() error, hopeless <-chan struct{}) error {
	for pause := firstRetry; ; pause = min(2*pause, longestRetry) {
		err := save()
		if err != nil && s.manager.ctx.Err() != nil {
			return errPostponed
		}
		if !containers.Temporary(err) {
			return err
		}
		s.noteFailure(err)
		select {
		case <-time.After(pause):
		case <-hopeless:
			return err
		case <-s.manager.stopping:
			return errPostponed
		}
	}
}

func (s *Sandbox) saveLive() error {
	m := s.manager
	began := time.Now()
	// Before it waits for its turn, since it has no right to run any more.
	if err := s.standStill(m.ctx); err != nil {
		return err
	}
	draft, err := m.Templates.Begin(m.ctx, s.save.hold.key, m.room())
	if err != nil {
		return err
	}
	defer draft.Close()
	if err := s.capture(m.ctx, draft); err != nil {
		return err
	}
	_, err = s.commit(draft, templates.Saved{Final: true}, began)
	return err
}

// AwaitSave waits until a sandbox that has ended has no save to do any more.
func (s *Sandbox) AwaitSave(ctx context.Context) {
	if s.save.hold == nil {
		return
	}
	select {
	case <-s.save.hold.freed:
	case <-ctx.Done():
	}
}
