package sandboxes

import (
	"errors"
	"slices"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/templates"
)

// A rescue saves the disk of a sandbox with a persist whose processes have died: with the daemon, with the engine, or alone.

// prepareRescue comes before the sandbox is announced, so that nothing that its caller does can be lost.
func (s *Sandbox) prepareRescue() error {
	if s.save.hold == nil || s.machine.disk == nil {
		return nil
	}
	s.save.recording.Lock()
	defer s.save.recording.Unlock()
	if err := s.ctx.Err(); err != nil {
		return err
	}
	// A rescue cannot rebuild, so it may need more than a live save would.
	room := s.manager.room().Plus(s.diskBytes)
	rescue := templates.Rescue{
		Key: s.save.hold.key, SandboxID: s.ID, Room: room, HasMemory: len(s.memoryPlaces()) > 0,
		Content: templates.Content{Image: s.plan.Image, Root: new(s.startingRoot())},
	}
	// The other parts have been unpacked onto the disk.
	for _, part := range s.origin.Parts {
		if slices.ContainsFunc(s.memoryPlaces(), func(place api.Tmpfs) bool { return policy.Within(place.Path, part.Path) }) {
			rescue.Parts = append(rescue.Parts, part)
		}
	}
	s.save.rescue = &rescue
	return s.manager.Templates.PutRescue(rescue)
}

func (s *Sandbox) dropRescue() {
	s.save.recording.Lock()
	defer s.save.recording.Unlock()
	if s.save.rescue != nil {
		_ = s.manager.Templates.DropRescue(s.ID) // or else the next start does
	}
}

func (s *Sandbox) rescueDisk() error {
	rescue := *s.save.rescue
	err := s.whileEngineIsAway(func() error { return s.rescueOnce(rescue) }, nil)
	if err == nil && rescue.HasMemory {
		s.update(func() {
			s.save.remark = "only the disk could be saved: the places in memory are as they were at their last save"
		})
	}
	return err
}

func (s *Sandbox) rescueOnce(rescue templates.Rescue) error {
	m := s.manager
	began := time.Now()
	engine, can := m.Engine.(containers.Layers)
	if !can {
		return errors.New("this engine cannot save a disk")
	}
	addedBytes, err := engine.Halt(m.ctx, s.ID)
	if errors.Is(err, containers.ErrNoContainer) {
		return errors.New("its container had been removed")
	}
	if err != nil {
		return err
	}
	draft, err := m.Templates.Begin(m.ctx, rescue.Key, rescue.Room)
	if err != nil {
		return err
	}
	defer draft.Close()
	draft.Image = rescue.Image
	seen := m.Templates.LastSeen(rescue)
	defer seen.Close()
	for _, part := range seen.Parts {
		if !part.Replace {
			continue // its files are on the disk
		}
		if err := draft.Carry(part); err != nil {
			return err
		}
	}
	if err := s.stack(m.ctx, draft, *rescue.Root, addedBytes); err != nil {
		return err
	}
	_, err = s.commit(draft, templates.Saved{Final: true}, began)
	return err
}

// inheritSaves finds out what has become of the saves of an earlier daemon's sandboxes. Nothing else runs yet.
func (m *Manager) inheritSaves() error {
	rescues, err := m.Templates.Rescues()
	if err != nil {
		return err
	}
	for _, rescue := range rescues {
		s := m.inherited[rescue.SandboxID]
		if s == nil || s.record.Cleanup.Saved == api.SaveFailed || m.holds[rescue.Key] != nil {
			_ = m.Templates.DropRescue(rescue.SandboxID) // on a full disk, at a later start
			continue
		}
		s.save.hold = m.newHold(rescue.Key)
		s.save.rescue = &rescue
		s.save.status = api.SavePending
		s.save.hold.sandbox = s
		delete(m.inherited, s.ID)
		m.rescues = append(m.rescues, s)
	}
	for _, s := range m.live.byID {
		if s.record.Persist != "" && s.save.hold == nil {
			s.noteSave(m.earlierSave(s))
		}
		s.record.Cleanup = s.cleanup(api.Cleanup{
			Status: api.CleanupPending, Reason: "the daemon has restarted, and " + m.engineName + " has yet to confirm the removal",
		})
	}
	return nil
}

// earlierSave returns how a save ended that cannot be done any more. The template knows before the registry does.
func (m *Manager) earlierSave(s *Sandbox) error {
	record, _ := m.Templates.Get(templates.KeyOf(s.Owner(), s.record.Persist))
	switch {
	case s.record.Cleanup.Saved == api.SaveSucceeded, record.SandboxID == s.ID && record.Final:
		return nil
	case s.diskBytes == 0:
		return errMemoryLost
	}
	return errors.New("the daemon died after the save had failed, or before the sandbox had started")
}

// beginRescues is for the first sweep, which has reached the engine.
func (m *Manager) beginRescues() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range m.rescues {
		if m.stopped {
			go s.save.hold.release() // not under the lock
			continue
		}
		m.workers.Go(func() {
			if s.saveAtEnd() && m.remove(s.Owner(), s.ID, nil, s.noteFailure) {
				s.finish(api.Cleanup{ContainerRemoved: true})
			}
		})
	}
}
