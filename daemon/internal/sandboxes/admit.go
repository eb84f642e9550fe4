package sandboxes

import (
	"cmp"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/egress"
	"github.com/sandboxd/sandboxd/daemon/internal/registry"
	"github.com/sandboxd/sandboxd/daemon/internal/templates"
)

// admit needs m.mu. It reserves the name and the quota, takes a warm container if one fits, and starts to make the sandbox.
func (m *Manager) admit(request Request) (*Starting, error) {
	plan := request.Plan
	if m.stopped || m.draining && !plan.ForJob {
		return nil, api.Errorf(api.CodeDraining, "the daemon is draining and takes no new sandboxes; try again shortly")
	}
	if name := request.Spec.Name; name != "" {
		if other := m.named(plan.Caller, name); other != nil {
			return nil, api.Errorf(api.CodeConflict, "name: %q is in use by your sandbox %s; use that one, or delete it first", name, other.ID)
		}
	}
	if err := m.checkQuotas(plan, m.counted); err != nil {
		return nil, err
	}

	var warm *machine
	if !request.Cold && plan.Project == nil {
		warm = m.pool.take(request)
	}
	id := newID()
	if warm != nil && warm.history.uses == 0 {
		id = warm.id
	}
	s := m.newSandbox(id, request)
	m.live.add(s)
	m.admitted[s] = true
	m.counted.add(s)
	if request.hold != nil {
		request.hold.sandbox = s
	}
	starting := &Starting{Sandbox: s, fill: request.Fill, warm: warm != nil, launched: make(chan error, 1)}
	m.workers.Go(func() { s.live(request, warm, starting.launched) })
	return starting, nil
}

func (m *Manager) newSandbox(id string, request Request) *Sandbox {
	plan := request.Plan
	owner := plan.Caller.Owner()
	labels := request.Spec.Labels
	if labels == nil {
		labels = map[string]string{}
	}
	origin := cmp.Or(request.origin, &templates.Source{Close: func() {}})
	now := time.Now()
	s := m.fromRecord(registry.Record{Sandbox: api.Sandbox{
		ID: id, Name: request.Spec.Name, State: api.StateCreating, UID: owner.UID, Key: owner.Key, Tenant: owner.Tenant,
		Profile: plan.Profile.Name, Image: plan.Image, Labels: labels, Workdir: plan.Workdir,
		Limits: plan.Limits, Network: plan.Network(), CreatedAt: now.UTC(), ExpiresAt: now.Add(plan.TTL).UTC(),
		Template: origin.Name, Persist: plan.Persist,
	}})
	s.origin = origin
	s.memoryBytes = plan.Profile.Reserves(plan.Limits)
	s.save.hold = request.hold
	s.request = Request{Plan: plan, Brief: request.Brief, Cold: request.Cold, Python: request.Python, origin: request.origin}
	s.spec = request.Spec
	s.spec.Labels = nil // the record has them, and the rules
	s.spec.Network = api.Network{}
	s.controls = make(chan struct{}, 1)
	s.announced = make(chan struct{})
	s.plan = plan
	s.created = now
	s.expires = now.Add(plan.TTL)
	s.recorded = false
	s.gate = egress.NewGate(s.ctx, m.Network, s.Emit)
	s.memory = m.Budget.Open(owner)
	s.count()
	return s
}
