package sandboxes

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/templates"
)

// packPatience bounds the reading of all places in memory, at which an agent could dawdle.
const packPatience = 5 * time.Minute

func (m *Manager) room() templates.Room {
	quotas := m.Config().Quotas
	return templates.NewRoom(quotas.Templates, quotas.DiskFloorBytes)
}

// Save stores the sandbox's whole filesystem, as it is at one moment, as a template of owner's.
func (s *Sandbox) Save(ctx context.Context, owner policy.Owner, name string, note []byte) (saved api.Template, err error) {
	if err := templates.CheckName("name", name); err != nil {
		return saved, err
	}
	key := templates.KeyOf(owner, name)
	began := time.Now()
	err = s.copyInto(ctx, key, func(draft *templates.Draft) error {
		saved, err = s.commit(draft, templates.Saved{Note: note}, began)
		return err
	})
	return saved, err
}

// Copy is Save for a fork: the files get no name, and go when the source is closed.
func (s *Sandbox) Copy(ctx context.Context, owner policy.Owner) (source *templates.Source, err error) {
	err = s.copyInto(ctx, templates.KeyOf(owner, ""), func(draft *templates.Draft) error {
		source = draft.Source()
		return nil
	})
	return source, err
}

// copyInto fills a draft and passes it to keep, by when the sandbox runs again.
func (s *Sandbox) copyInto(ctx context.Context, key templates.Key, keep func(*templates.Draft) error) error {
	leave, err := s.takeControls(ctx)
	if err != nil {
		return err
	}
	defer leave()
	if s.machine.disk != nil {
		if err := s.manager.Supports(api.FeatureSaveDisk); err != nil {
			return err
		}
	}
	lease, err := s.Use()
	if err != nil {
		return err
	}
	defer lease.Release()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	draft, err := s.manager.Templates.Begin(ctx, key, s.manager.room())
	if err != nil {
		return s.Explain(err)
	}
	defer draft.Close()
	// Only now, since whoever takes the hold from here on waits for the draft.
	if err := s.manager.checkHold(key, s); err != nil {
		return err
	}
	failure := s.capture(ctx, draft)
	if box := s.machine; box.frozen.Load() && !box.surelyFrozen {
		box.undoFailedFreeze(ctx)
		return s.Explain(failure)
	}
	// If the sandbox has ended meanwhile, a part of it may have been gone when it was read.
	if err := s.moveOn(ctx); err != nil {
		return err
	}
	if failure != nil {
		return s.Explain(failure)
	}
	return keep(draft)
}

func (s *Sandbox) commit(draft *templates.Draft, saved templates.Saved, began time.Time) (api.Template, error) {
	saved.SandboxID = s.ID
	saved.Profile = s.Describe().Profile
	record, err := draft.Commit(saved)
	if err != nil {
		return api.Template{}, err
	}
	s.manager.TemplateChanged(templates.KeyOf(s.Owner(), record.Name))
	s.Emit(api.EventTemplateSaved, events.TemplateSaved{Name: record.Name, ID: record.ID, SizeBytes: record.SizeBytes, SaveSeconds: time.Since(began).Seconds()})
	return record.Describe(), nil
}

// memoryPlaces lists the places whose files the engine cannot see. One that lies in another is a part of that.
func (s *Sandbox) memoryPlaces() (places []api.Tmpfs) {
	s.mu.Lock()
	want := s.plan.Policy(s.machine.image)
	s.mu.Unlock()
	for _, place := range want.Writable { // in order, so a parent comes first
		outer := slices.IndexFunc(places, func(other api.Tmpfs) bool { return policy.Within(other.Path, place.Path) })
		switch {
		case place.Path == "/dev/shm": // it belongs to processes, which are not saved
		case outer >= 0:
			places[outer].SizeBytes += place.SizeBytes
		// A closed place was given none of the image's files, and must not pass for one that was emptied.
		case !isClosedPlace(want, place) || replaces(s.origin.Content, place):
			places = append(places, place)
		}
	}
	return places
}

// standStill needs the controls, and can be repeated. A frozen agent could not read the places in memory, so for those it stops the processes itself.
func (s *Sandbox) standStill(ctx context.Context) error {
	box := s.machine
	if len(s.memoryPlaces()) > 0 {
		if err := box.thaw(ctx); err != nil {
			return err
		}
		return box.link.Hold(true)
	}
	if !box.frozen.Load() { // or else it is held already
		if err := box.link.Hold(false); err != nil {
			return err
		}
	}
	return box.freeze(ctx)
}

// capture needs the controls, and leaves the sandbox standing still.
func (s *Sandbox) capture(ctx context.Context, draft *templates.Draft) error {
	if err := s.standStill(ctx); err != nil {
		return err
	}
	draft.Image = s.Describe().Image
	if err := s.packPlaces(ctx, draft); err != nil {
		return err
	}
	if s.machine.disk != nil {
		return s.captureDisk(ctx, draft)
	}
	// The root is read-only, and so still that of the sandbox's own template.
	draft.Root = s.origin.Root
	if draft.Root == nil {
		return nil
	}
	return draft.Grow(draft.Root.LayerBytes())
}

func (s *Sandbox) packPlaces(caller context.Context, draft *templates.Draft) error {
	ctx, cancel := context.WithTimeout(caller, packPatience)
	defer cancel()
	for _, place := range s.memoryPlaces() {
		err := s.packPlace(ctx, draft, place)
		if err != nil && ctx.Err() != nil && caller.Err() == nil {
			return api.Errorf(api.CodeConflict, "the sandbox took more than %v to hand over its files in %s; give it more cpus", packPatience, place.Path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Sandbox) packPlace(ctx context.Context, draft *templates.Draft, place api.Tmpfs) error {
	archive, err := s.machine.link.PackPlace(ctx, place.Path)
	if err != nil {
		return err
	}
	defer archive.Close()
	// Zeros cost no quota. This is above the most that a place's files and their names come to.
	bounded := &io.LimitedReader{R: archive, N: 4*place.SizeBytes + 16<<20}
	err = draft.Pack(templates.Part{Path: place.Path, Replace: true}, bounded)
	if err == nil && bounded.N == 0 {
		return api.Errorf(api.CodeConflict, "the sandbox handed over more files than %s can hold", place.Path)
	}
	return err
}
