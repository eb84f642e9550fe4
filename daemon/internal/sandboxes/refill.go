package sandboxes

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/attest"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/templates"
)

const (
	// refillPause lets the request that took a container finish before the engine takes the CPU.
	refillPause = 20 * time.Millisecond
	// refillRetry is the pause after a failure. Callers get the error from their own cold start.
	refillRetry = 5 * time.Second
	// maxDiscarded stops the refill while that many of the pool's containers await removal, or they could pile up without end.
	maxDiscarded = 32
)

// startFilling says false if the manager has stopped already.
func (m *Manager) startFilling() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.stopped {
		m.workers.Go(m.fillPool)
	}
	return !m.stopped
}

// fillPool starts one container at a time, and only while no caller waits for the engine.
func (m *Manager) fillPool() {
	failedAt := map[string]time.Time{} // by profile, since its last success
	for wait := m.Swept(); ; wait = m.pool.woken {
		select {
		case <-m.pool.ctx.Done():
			return
		case <-wait:
		case <-time.After(refillRetry):
		}
		time.Sleep(refillPause)
		id, plan := m.nextSpare(failedAt)
		if plan == nil {
			continue
		}
		err := m.addSpare(id, plan)
		m.noteRefill(plan.Profile.Name, err, failedAt)
		m.pool.wake()
	}
}

// noteRefill logs the first of a run of failures, and each failed attestation.
func (m *Manager) noteRefill(profile string, err error, failedAt map[string]time.Time) {
	log := m.Log.WithField("profile", profile)
	_, wasFailing := failedAt[profile]
	switch {
	case m.pool.ctx.Err() != nil:
	case err == nil && wasFailing:
		log.Info("the pool fills again")
	case api.CodeOf(err) == api.CodeAttestationFailed:
		log.WithError(err).Error("a container for the pool failed attestation")
	case err != nil && !wasFailing:
		log.WithError(err).Warn("cannot start a container for the pool, so this profile's sandboxes start cold; trying again until it works")
	}
	delete(failedAt, profile)
	if err != nil {
		failedAt[profile] = time.Now()
	}
}

// nextSpare picks the profile with the fewest spares, and books an id.
func (m *Manager) nextSpare(failedAt map[string]time.Time) (id string, plan *policy.Plan) {
	m.mu.Lock()
	defer m.mu.Unlock()
	discarded := len(m.pool.ids) - len(m.pool.ready)
	if m.draining || !isClosed(m.swept) || m.coldStarts.Load() > 0 || discarded >= maxDiscarded {
		return "", nil
	}
	have := map[*policy.Profile]int{}
	for _, s := range m.pool.ready {
		have[s.plan.Profile]++
	}
	profiles := m.Config().Profiles
	for _, name := range slices.Sorted(maps.Keys(profiles)) {
		profile := profiles[name]
		wanted := have[profile] < profile.Pool && time.Since(failedAt[name]) >= refillRetry
		emptiest := plan == nil || have[profile] < have[plan.Profile]
		if wanted && emptiest && m.roomFor(1, profile.Limits.MemoryBytes) {
			plan = profile.DefaultPlan()
		}
	}
	if plan != nil {
		id = newID()
		m.pool.ids[id] = true
	}
	return id, plan
}

func (m *Manager) addSpare(id string, plan *policy.Plan) error {
	// Never a pull: that waits for a caller who wants the image.
	image, err := m.Engine.FindImage(m.pool.ctx, plan.Image)
	if err != nil {
		m.unbook(id)
		return fmt.Errorf("look up %s: %w", plan.Image, err)
	}
	strongest, err := m.strongestQuota(m.pool.ctx, plan)
	if err == nil {
		err = plan.Settle(image, strongest)
	}
	if err == nil && plan.Limits.DiskBytes > 0 {
		err = m.CheckFloor()
	}
	if err != nil {
		m.unbook(id)
		return err
	}
	nobody := plan.Caller.Owner()
	want := plan.Policy(image)
	box, err := m.start(m.pool.ctx, nobody, id, image, want)
	if err == nil {
		err = attest.Failure(box.attest(want))
	}
	if err == nil {
		err = box.equip(m.pool.ctx, want, templates.Content{})
	}
	discard := func() {
		if m.remove(nobody, id, box, func(error) {}) {
			m.unbook(id)
		}
	}
	if err != nil {
		if box != nil {
			_ = box.link.Close()
		}
		m.workers.Go(discard)
		return err
	}

	m.warm(box, plan)
	s := &spare{machine: box, plan: plan, taken: make(chan struct{})}
	m.mu.Lock()
	m.pool.ready = append(m.pool.ready, s)
	m.tendPool()
	m.mu.Unlock()
	m.workers.Go(func() {
		if !m.awaitTaker(s) {
			discard()
		}
	})
	return nil
}

func (m *Manager) unbook(id string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.pool.ids, id)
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
