package sandboxes

import (
	"maps"
	"slices"
	"time"

	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const (
	// refillPause lets the request that took a container finish before the engine takes the CPU.
	refillPause = 20 * time.Millisecond
	// refillRetry is the pause after a failure. Callers get the error from their own cold start.
	refillRetry = 5 * time.Second
	// maxDiscarded stops the refill while that many of the pool's containers await removal, or they could pile up without end.
	maxDiscarded = 32
	// coresPerStart is about how many an engine keeps busy as it starts one container.
	coresPerStart = 2
	// lentPatience is how long the pool keeps a place for a container that may come back.
	lentPatience = time.Second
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

// fillPool starts containers only while no caller waits for the engine, and one at a time unless the host has cores to spare.
// In a cluster, starts take nothing from each other, and one may wait minutes for its node.
func (m *Manager) fillPool() {
	for wait := m.Swept(); ; wait = m.pool.woken {
		select {
		case <-m.pool.ctx.Done():
			return
		case <-wait:
		case <-time.After(refillRetry):
		}
		time.Sleep(refillPause)
		m.refillOnce(m.IdleCores() >= coresPerStart)
	}
}

// refillOnce takes one step towards the pool that demand calls for.
func (m *Manager) refillOnce(inParallel bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	pool := &m.pool
	width := 1
	engine := m.Engine.Describe()
	if inParallel || engine.InCluster() {
		width = engine.Width
	}
	yields := m.coldStarts.Load() > 0 && !engine.InCluster()
	if m.draining || !isClosed(m.swept) || yields || pool.discarded >= maxDiscarded || len(pool.starting) >= width {
		return
	}
	next := m.greatestNeed()
	if next == nil {
		return
	}
	defer pool.wake()
	if next.convert != nil {
		next.convert.shape = next.shape
		m.warmInPlace(next.convert)
		return
	}
	pool.dropOne(next.evict)
	s := &spare{shape: next.shape, plan: next.shape.profile.DefaultPlan()}
	order := order{id: newID()}
	if noted := pool.demands[next.shape.profile][next.shape]; noted != nil {
		s.plan = noted.plan.Bare()
		order.template = noted.template
	}
	pool.booked[order.id] = true
	pool.starting[s] = true
	m.workers.Go(func() { m.addSpare(s, order) })
}

// need is a place in the pool that lacks its shape.
type need struct {
	shape shape
	// rank is how many of its profile's places are filled already.
	rank int
	// convert has that shape once its Python is started, and evict must make room. Either may be nil.
	convert, evict *spare
}

// greatestNeed needs m.mu. It picks from the profile with the fewest places filled, or returns nil.
func (m *Manager) greatestNeed() (greatest *need) {
	profiles := m.Config().Profiles
	for _, name := range slices.Sorted(maps.Keys(profiles)) {
		next := m.needOf(profiles[name])
		if next != nil && (greatest == nil || next.rank < greatest.rank) {
			greatest = next
		}
	}
	return greatest
}

// needOf needs m.mu. It returns the first of a profile's places that can be filled now, or nil.
func (m *Manager) needOf(profile *policy.Profile) *need {
	pool := &m.pool
	pool.demands[profile].age(time.Now())
	open, surplus, held := m.matchPlaces(profile)
	for _, wanted := range open {
		next := &need{shape: wanted, rank: profile.Pool - len(open)}
		if wanted == defaultShape(profile) && time.Since(pool.failed[profile.Name]) < refillRetry {
			continue
		}
		if i := slices.IndexFunc(surplus, func(s *spare) bool { return wanted.python && s.shape == wanted.withoutPython() }); i >= 0 {
			next.convert = surplus[i]
			return next
		}
		count, memoryBytes := m.pool.startingBeside(wanted)
		if held >= profile.Pool || !m.roomFor(count, memoryBytes) {
			if len(surplus) == 0 {
				continue
			}
			next.evict = surplus[0]
			count--
			memoryBytes -= next.evict.shape.reserves()
		}
		if m.roomFor(count, memoryBytes) {
			return next
		}
	}
	return nil
}

func (s shape) reserves() (memoryBytes int64) { return s.profile.Reserves(s.limits) }

// startingBeside is what the spares that are starting, and one more of a shape, take of the quotas.
func (p *pool) startingBeside(wanted shape) (count, memoryBytes int64) {
	memoryBytes = wanted.reserves()
	for s := range p.starting {
		memoryBytes += s.shape.reserves()
	}
	return int64(len(p.starting)) + 1, memoryBytes
}

// matchPlaces needs m.mu. It returns the profile's places that nothing fills, the unused spares that have
// no place, and how many containers the profile holds in all. A used one stays until it expires.
func (m *Manager) matchPlaces(profile *policy.Profile) (open []shape, surplus []*spare, held int) {
	open = m.pool.demands[profile].places(profile)
	fill := func(have shape) (hadPlace bool) {
		if have.profile != profile {
			return true
		}
		held++
		i := slices.Index(open, have)
		if i >= 0 {
			open = slices.Delete(open, i, i+1)
		}
		return i >= 0
	}
	for s := range m.counted.lent {
		if time.Since(s.created) < lentPatience {
			fill(s.request.shape())
		}
	}
	for s := range m.pool.starting {
		fill(s.shape)
	}
	for _, s := range slices.Backward(m.pool.ready) {
		if !fill(s.shape) && s.history.uses == 0 {
			surplus = append(surplus, s)
		}
	}
	return open, surplus, held
}

// isLent says whether a sandbox's container is meant to come back once one piece of work is done.
func (s *Sandbox) isLent() bool {
	plan := s.request.Plan
	return plan.Reuses() && (s.request.Brief || plan.ForJob)
}
