package sandboxes

import (
	"context"
	"sync"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/templates"
)

// hold is the one right to a persist's name. It lasts from before a sandbox reads the template until after it has saved it.
type hold struct {
	key   templates.Key
	freed chan struct{}
	free  func()
	// sandbox is nil until there is one. The manager's lock guards it.
	sandbox *Sandbox
}

// newHold needs m.mu.
func (m *Manager) newHold(key templates.Key) *hold {
	h := &hold{key: key, freed: make(chan struct{})}
	m.holds[key] = h
	h.free = sync.OnceFunc(func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.holds, key)
		m.stopLingering(h.sandbox)
		close(h.freed)
		m.noteVacancy()
	})
	return h
}

// release can be repeated, and does nothing for nil.
func (h *hold) release() {
	if h != nil {
		h.free()
	}
}

// inUse needs the manager's lock. It returns nil once the holder has ended, and has only its save to do.
func (h *hold) inUse(field string) error {
	if h.sandbox == nil {
		return api.Errorf(api.CodeConflict, "%s: %q is held by a sandbox of yours that is being created", field, h.key.Name)
	}
	if h.sandbox.ctx.Err() == nil {
		return api.Errorf(api.CodeConflict, "%s: %q is held by your sandbox %s; use that one, or delete it first", field, h.key.Name, h.sandbox.ID)
	}
	return nil
}

// takeHold waits for the last holder's save.
func (m *Manager) takeHold(ctx context.Context, key templates.Key) (*hold, error) {
	if err := m.AwaitSweep(ctx); err != nil { // that begins the rescues
		return nil, err
	}
	for {
		m.mu.Lock()
		other := m.holds[key]
		if other == nil {
			defer m.mu.Unlock()
			return m.newHold(key), nil
		}
		err := other.inUse("persist")
		m.mu.Unlock()
		if err != nil {
			return nil, err
		}
		select {
		case <-other.freed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// checkHold refuses a save to a name that another sandbox's last save would overwrite.
func (m *Manager) checkHold(key templates.Key, saver *Sandbox) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	h := m.holds[key]
	if h == nil || h.sandbox == saver {
		return nil
	}
	if err := h.inUse("name"); err != nil {
		return err
	}
	return api.Errorf(api.CodeConflict, "name: your sandbox %s is being saved to %q; try again when that is done", h.sandbox.ID, key.Name)
}
