package sandboxes

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/templates"
)

// pool holds containers that are started and attested, and in which nothing of a caller's is. One
// comes back only under reuse. The manager's lock guards it.
type pool struct {
	ready []*spare // the oldest first
	// starting are on their way to ready, and have no machine yet.
	starting map[*spare]bool
	// booked has the id of each container that no sandbox of that id accounts for.
	booked    map[string]bool
	discarded int // of those, how many await removal
	demands   map[*policy.Profile]demands
	// warmFailed is when a shape's Python last failed. A reload makes new shapes, which are tried at once.
	warmFailed map[shape]time.Time
	// failed is when each profile last failed to get a spare of its own shape, since its last success.
	failed map[string]time.Time

	woken chan struct{}
	ctx   context.Context
	stop  context.CancelFunc
}

type spare struct {
	*machine
	plan  *policy.Plan
	shape shape
	// origin keeps the shape's layer, and is nil if it has none.
	origin *templates.Source
	// expires is zero for one that nobody has used.
	expires time.Time
	taken   chan struct{}
}

func newPool() pool {
	p := pool{
		starting: map[*spare]bool{}, booked: map[string]bool{}, demands: map[*policy.Profile]demands{},
		warmFailed: map[shape]time.Time{}, failed: map[string]time.Time{}, woken: make(chan struct{}, 1),
	}
	p.ctx, p.stop = context.WithCancel(context.Background())
	return p
}

func (p *pool) wake() {
	select {
	case p.woken <- struct{}{}:
	default:
	}
}

// take notes the demand, and returns a container that is just as a cold start would make it, or nil.
func (p *pool) take(request Request) *machine {
	wanted := request.shape()
	if wanted.profile.Pool == 0 {
		return nil
	}
	if p.demands[wanted.profile] == nil {
		p.demands[wanted.profile] = demands{}
	}
	p.demands[wanted.profile].note(request, time.Now())

	var best *spare
	for _, s := range p.ready {
		fits := s.shape == wanted || s.shape == wanted.withoutPython()
		if fits && (best == nil || s.isBetter(best, request)) && !isClosed(s.link.Done()) && s.admits(request.Plan) {
			best = s
		}
	}
	if best == nil {
		return nil
	}
	p.ready = slices.DeleteFunc(p.ready, func(s *spare) bool { return s == best })
	if best.history.uses == 0 {
		delete(p.booked, best.id) // the sandbox gets its id
	}
	close(best.taken)
	return best.machine
}

// isBetter compares a spare with an older one. A started Python saves most. Then a used container
// is better, since it leaves the new ones to others, and of those the newest, so that a surplus expires.
func (s *spare) isBetter(older *spare, request Request) bool {
	mayUsePython := request.Python || !request.Brief
	if hasPython := s.warming != nil; mayUsePython && hasPython != (older.warming != nil) {
		return hasPython
	}
	return s.history.uses > 0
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

func (p *pool) dropOne(unwanted *spare) { p.drop(func(s *spare) bool { return s == unwanted }) }

// shelve needs m.mu, and a spare whose id is booked.
func (m *Manager) shelve(s *spare) {
	s.taken = make(chan struct{})
	s.warming = nil
	m.pool.ready = append(m.pool.ready, s)
	if s.shape.python {
		m.warmInPlace(s)
	} else if s.warmed != nil {
		s.warming = closedSignal()
	}
	m.workers.Go(func() {
		if !m.awaitTaker(s) {
			m.discard(s.id, s.machine)
		}
		if s.origin != nil {
			s.origin.Close()
		}
	})
}

// awaitTaker says whether a sandbox took the spare before its link or its time ended.
func (m *Manager) awaitTaker(s *spare) bool {
	var expired, aged <-chan time.Time
	if m.Engine.Describe().InCluster() {
		aged = time.After(time.Until(s.started.Add(pooledAge)))
	}
	if !s.expires.IsZero() {
		expired = time.After(time.Until(s.expires))
	}
	select {
	case <-s.taken:
		return true
	case <-s.link.Done():
	case <-expired:
	case <-aged:
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pool.dropOne(s)
	m.pool.wake()
	return isClosed(s.taken)
}

// discard removes one of the pool's containers, whose link has been cut. box is nil if it never started.
func (m *Manager) discard(id string, box *machine) {
	m.mu.Lock()
	m.pool.discarded++
	m.mu.Unlock()
	if !m.remove(policy.Principal{}.Owner(), id, box, func(error) {}) {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pool.discarded--
	delete(m.pool.booked, id)
}

// Reloaded tells the manager that the configuration has changed.
func (m *Manager) Reloaded() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.serveWaiters()
}

// TemplateChanged tells the manager that a template was deleted or replaced, so that the pool lets go of its disk.
func (m *Manager) TemplateChanged(key templates.Key) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, noted := range m.pool.demands {
		maps.DeleteFunc(noted, func(_ shape, d *demand) bool { return d.template == key })
	}
	m.tendPool()
}

// tendPool needs m.mu. It drops what is outdated, or stands in a caller's way.
func (m *Manager) tendPool() {
	profiles := m.Config().Profiles
	maps.DeleteFunc(m.pool.demands, func(profile *policy.Profile, _ demands) bool { return profiles[profile.Name] != profile })
	held := map[*policy.Profile]int{}
	m.pool.drop(func(s *spare) bool {
		profile := profiles[s.plan.Profile.Name]
		if m.draining || profile == nil || !s.passTo(profile) || s.outdated.Load() {
			return true
		}
		if s.shape.layer != "" && m.pool.demands[profile][s.shape] == nil {
			return true
		}
		held[profile]++
		return false
	})
	// Where more have come back than there are places, the oldest go, and those that nobody has used go first.
	for _, used := range []bool{false, true} {
		m.pool.drop(func(s *spare) bool {
			profile := s.plan.Profile
			if held[profile] <= profile.Pool || (s.history.uses > 0) != used {
				return false
			}
			held[profile]--
			return true
		})
	}
	for len(m.pool.ready) > 0 && !m.roomFor(0, 0) {
		m.pool.dropOne(m.pool.ready[len(m.pool.ready)-1])
	}
	m.pool.wake()
}

// passTo makes the spare a profile's, and says true, if that profile would have made it just as it is with no demand.
func (s *spare) passTo(profile *policy.Profile) bool {
	old := s.plan
	if old.Profile == profile {
		return true
	}
	plan := profile.DefaultPlan()
	same := s.history.uses == 0 && s.shape == defaultShape(old.Profile) &&
		containers.SameImage(plan.Image, old.Image) && plan.Settle(s.image, s.quota) == nil &&
		policy.Hash(plan.Policy(s.image)) == policy.Hash(old.Policy(s.image)) &&
		reflect.DeepEqual(profile.Python, old.Profile.Python) &&
		slices.Equal(plan.Environment(s.image, nil, false), old.Environment(s.image, nil, false))
	if same {
		s.plan = plan
		s.shape = shapeOf(plan)
	}
	return same
}

// roomFor needs m.mu. It says whether the daemon's quotas hold that much more.
func (m *Manager) roomFor(count, memoryBytes int64) bool {
	used := m.counted.used[everybody]
	for _, s := range m.pool.ready {
		used.Sandboxes++
		used.MemoryBytes += s.shape.reserves()
	}
	quota := m.Config().Quotas.All
	return used.Sandboxes+count <= quota.Sandboxes && used.MemoryBytes+memoryBytes <= quota.MemoryBytes
}

// dropStaleImages drops the spares whose image's name now stands for another image, and keeps containers that are in use from coming back.
func (m *Manager) dropStaleImages(ctx context.Context) {
	byName := map[string][]*machine{}
	m.mu.Lock()
	for _, s := range m.pool.ready {
		if s.shape.layer == "" {
			byName[s.plan.Image] = append(byName[s.plan.Image], s.machine)
		}
	}
	for s := range m.counted.sandboxes {
		if box := s.currentMachine(); box != nil && box.report.Evidence != nil {
			byName[s.request.Plan.Image] = append(byName[s.request.Plan.Image], box)
		}
	}
	m.mu.Unlock()
	for name, boxes := range byName {
		image, _ := m.Engine.FindImage(ctx, name) // in doubt, none matches
		for _, box := range boxes {
			if box.image.ID != image.ID {
				box.outdated.Store(true)
			}
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tendPool()
}
