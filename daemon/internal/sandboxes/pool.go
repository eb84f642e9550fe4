package sandboxes

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/attest"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/seccomp"
)

const (
	// refillPause lets the request that took a container finish before Docker takes the CPU.
	refillPause = 20 * time.Millisecond
	// refillRetry is the pause after a failure. Callers get the error from their own cold start.
	refillRetry = 5 * time.Second
)

// pool holds containers that are started and attested, and that nobody has
// used. None ever comes back. The manager's lock guards it.
type pool struct {
	ready []*spare
	ids   map[string]bool // of every container that is the pool's: starting, ready or being removed
	woken chan struct{}
	ctx   context.Context
	stop  context.CancelFunc

	warmUp WarmUp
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
		if s.plan.Profile == plan.Profile && s.plan.Image == plan.Image && s.plan.Limits == plan.Limits && !isClosed(s.link.Done()) {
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
	m.tendPool()
}

// tendPool needs m.mu. It drops what is outdated, or stands in a caller's way.
func (m *Manager) tendPool() {
	profiles := m.Config().Profiles
	m.pool.drop(func(s *spare) bool { return m.draining || profiles[s.plan.Profile.Name] != s.plan.Profile })
	for len(m.pool.ready) > 0 && !m.roomFor(0, 0) {
		last := m.pool.ready[len(m.pool.ready)-1]
		m.pool.drop(func(s *spare) bool { return s == last })
	}
	m.pool.wake()
}

// roomFor needs m.mu. It says whether the daemon's quotas hold that much more.
func (m *Manager) roomFor(count, memoryBytes int64) bool {
	for s := range m.admitted {
		memoryBytes += s.memoryBytes
	}
	for _, s := range m.pool.ready {
		memoryBytes += s.plan.Limits.MemoryBytes
	}
	quota := m.Config().Quotas.All
	return count+int64(len(m.admitted)+len(m.pool.ready)) <= quota.Sandboxes && memoryBytes <= quota.MemoryBytes
}

// fillPool starts one container at a time, and only while no caller waits for Docker.
func (m *Manager) fillPool() {
	failedAt := map[string]time.Time{}
	for wait := m.Swept(); ; wait = m.pool.woken {
		select {
		case <-m.pool.ctx.Done():
			return
		case <-wait:
		case <-time.After(refillRetry):
		}
		time.Sleep(refillPause)
		if id, plan := m.nextSpare(failedAt); plan != nil {
			if !m.addSpare(id, plan) {
				failedAt[plan.Profile.Name] = time.Now()
			}
			m.pool.wake()
		}
	}
}

// nextSpare picks the profile with the fewest spares, and books an id.
func (m *Manager) nextSpare(failedAt map[string]time.Time) (id string, plan *policy.Plan) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.draining || !isClosed(m.swept) || m.coldStarts.Load() > 0 {
		return "", nil
	}
	have := map[*policy.Profile]int{}
	for _, s := range m.pool.ready {
		have[s.plan.Profile]++
	}
	profiles := m.Config().Profiles
	for _, name := range slices.Sorted(maps.Keys(profiles)) {
		profile := profiles[name]
		if have[profile] < profile.Pool && time.Since(failedAt[name]) >= refillRetry && m.roomFor(1, profile.Limits.MemoryBytes) &&
			(plan == nil || have[profile] < have[plan.Profile]) {
			plan = profile.DefaultPlan()
		}
	}
	if plan != nil {
		id = newID()
		m.pool.ids[id] = true
	}
	return id, plan
}

func (m *Manager) addSpare(id string, plan *policy.Plan) bool {
	unbook := func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.pool.ids, id)
	}
	// Never a pull: that waits for a caller who wants the image.
	image, err := m.Engine.FindImage(m.pool.ctx, plan.Image)
	if err != nil {
		unbook()
		return false
	}
	want := plan.Policy(image, seccomp.DigestFor(plan.WritesToHost()))
	box, err := m.start(m.pool.ctx, id, image, want)
	s := &spare{machine: box, plan: plan, taken: make(chan struct{})}
	if err == nil {
		err = attest.Failure(box.attest(want))
	}
	if api.CodeOf(err) == api.CodeAttestationFailed {
		m.Log.WithField("profile", plan.Profile.Name).WithError(err).Error("a container for the pool failed attestation")
	}
	usable := err == nil
	if usable {
		m.warm(box, plan)
		m.mu.Lock()
		m.pool.ready = append(m.pool.ready, s)
		m.tendPool()
		m.mu.Unlock()
	} else if box != nil {
		_ = box.link.Close()
	}
	m.workers.Go(func() {
		if usable && m.awaitTaker(s) {
			return
		}
		m.remove(id, box, func(error) {})
		unbook()
	})
	return usable
}

// awaitTaker says whether a sandbox took the spare before its link ended.
func (m *Manager) awaitTaker(s *spare) bool {
	select {
	case <-s.taken:
	case <-s.link.Done():
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pool.drop(func(other *spare) bool { return other == s })
	m.pool.wake()
	return isClosed(s.taken)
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
