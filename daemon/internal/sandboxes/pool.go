package sandboxes

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// pool holds containers that are started and attested, and that nobody has
// used. None ever comes back. The manager's lock guards it.
type pool struct {
	ready []*spare
	ids   map[string]bool // of every container that is the pool's: starting, ready or being removed
	woken chan struct{}
	ctx   context.Context
	stop  context.CancelFunc

	// warmFailed is fillPool's own. A reload makes new profiles, which are tried at once.
	warmFailed map[*policy.Profile]time.Time
}

type spare struct {
	*machine
	plan  *policy.Plan
	taken chan struct{}
}

func newPool() pool {
	p := pool{ids: map[string]bool{}, woken: make(chan struct{}, 1), warmFailed: map[*policy.Profile]time.Time{}}
	p.ctx, p.stop = context.WithCancel(context.Background())
	return p
}

func (p *pool) wake() {
	select {
	case p.woken <- struct{}{}:
	default:
	}
}

// take returns a container that is just as a cold start for plan would make it, or nil.
func (p *pool) take(plan *policy.Plan) *machine {
	for i, s := range p.ready {
		if s.plan.SameMachine(plan) && !isClosed(s.link.Done()) {
			p.ready = slices.Delete(p.ready, i, i+1)
			delete(p.ids, s.id)
			close(s.taken)
			return s.machine
		}
	}
	return nil
}

// drop cuts the links of the spares that match, which has them removed.
func (p *pool) drop(match func(*spare) bool) {
	p.ready = slices.DeleteFunc(p.ready, func(s *spare) bool {
		if !match(s) {
			return false
		}
		go func() { _ = s.link.Close() }() // not under the lock
		return true
	})
}

// Reloaded tells the manager that the configuration has changed.
func (m *Manager) Reloaded() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.serveWaiters()
}

// tendPool needs m.mu. It drops what is outdated, or stands in a caller's way.
func (m *Manager) tendPool() {
	profiles := m.Config().Profiles
	kept := map[*policy.Profile]int{}
	m.pool.drop(func(s *spare) bool {
		profile := profiles[s.plan.Profile.Name]
		if m.draining || profile == nil || !s.passTo(profile) {
			return true
		}
		kept[profile]++
		return kept[profile] > profile.Pool
	})
	for len(m.pool.ready) > 0 && !m.roomFor(0, 0) {
		last := m.pool.ready[len(m.pool.ready)-1]
		m.pool.drop(func(s *spare) bool { return s == last })
	}
	m.pool.wake()
}

// passTo makes the spare a profile's, and says true, if that profile would have made it just as it is.
func (s *spare) passTo(profile *policy.Profile) bool {
	old := s.plan
	if old.Profile == profile {
		return true
	}
	plan := profile.DefaultPlan()
	same := containers.SameImage(plan.Image, old.Image) && plan.Settle(s.image, s.quota) == nil &&
		policy.Hash(plan.Policy(s.image)) == policy.Hash(old.Policy(s.image)) &&
		reflect.DeepEqual(profile.Python, old.Profile.Python) &&
		slices.Equal(plan.Environment(s.image, nil, false), old.Environment(s.image, nil, false))
	if same {
		s.plan = plan
	}
	return same
}

// roomFor needs m.mu. It says whether the daemon's quotas hold that much more.
func (m *Manager) roomFor(count, memoryBytes int64) bool {
	var used usage
	for s := range m.counted {
		used.add(s)
	}
	for _, s := range m.pool.ready {
		used.Sandboxes++
		used.MemoryBytes += s.plan.Limits.MemoryBytes
	}
	quota := m.Config().Quotas.All
	return used.Sandboxes+count <= quota.Sandboxes && used.MemoryBytes+memoryBytes <= quota.MemoryBytes
}

// dropStaleImages drops the spares whose image's name now stands for another image.
func (m *Manager) dropStaleImages(ctx context.Context) {
	names := map[string]bool{}
	m.mu.Lock()
	for _, s := range m.pool.ready {
		names[s.plan.Image] = true
	}
	m.mu.Unlock()
	for name := range names {
		image, _ := m.Engine.FindImage(ctx, name) // in doubt, none matches
		m.mu.Lock()
		m.pool.drop(func(s *spare) bool { return s.plan.Image == name && s.image.ID != image.ID })
		m.mu.Unlock()
	}
}
