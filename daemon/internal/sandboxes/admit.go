package sandboxes

import (
	"cmp"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/egress"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/registry"
	"github.com/sandboxd/sandboxd/daemon/internal/templates"
)

// admit reserves the name and the quota, takes a warm container if one fits,
// and counts the goroutine that the caller must start.
func (m *Manager) admit(request Request) (*Sandbox, *machine, error) {
	plan := request.Plan
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stopped || m.draining && !plan.ForJob {
		return nil, nil, api.Errorf(api.CodeDraining, "the daemon is draining and takes no new sandboxes; try again shortly")
	}
	if name := request.Spec.Name; name != "" {
		if other := m.named(plan.Caller, name); other != nil {
			return nil, nil, api.Errorf(api.CodeConflict, "name: %q is in use by your sandbox %s; use that one, or delete it first", name, other.ID)
		}
	}
	if err := m.checkQuotas(plan.Caller.Owner(), plan.Limits.MemoryBytes); err != nil {
		return nil, nil, err
	}
	if err := m.checkDiskQuotas(plan.Caller.Owner(), plan.Limits.DiskBytes); err != nil {
		return nil, nil, err
	}

	var warm *machine
	if !request.Cold && plan.Project == nil {
		warm = m.pool.take(plan)
	}
	id := newID()
	if warm != nil {
		id = warm.id
	}
	s := m.newSandbox(id, request)
	m.live[id] = s
	m.admitted[s] = true
	if request.hold != nil {
		request.hold.sandbox = s
	}
	m.workers.Add(1)
	m.tendPool()
	return s, warm, nil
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
		ID: id, Name: request.Spec.Name, State: api.StateCreating, UID: owner.UID, Tenant: owner.Tenant,
		Profile: plan.Profile.Name, Image: plan.Image, Labels: labels, Workdir: plan.Workdir,
		Limits: plan.Limits, Network: plan.Network(), CreatedAt: now.UTC(), ExpiresAt: now.Add(plan.TTL).UTC(),
		Template: origin.Name, Persist: plan.Persist,
	}})
	s.origin = origin
	s.save.hold = request.hold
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

// checkQuotas needs m.mu. The pool is left out: it gives way to callers.
func (m *Manager) checkQuotas(owner policy.Owner, memoryBytes int64) error {
	quotas := m.Config().Quotas
	if owner.Tenant != "" {
		tenants := m.inUse(func(other policy.Owner) bool { return other == owner })
		if err := checkQuota("_per_tenant", quotas.Tenant, tenants, memoryBytes); err != nil {
			return err
		}
	}
	users := m.inUse(func(other policy.Owner) bool { return other.UID == owner.UID })
	if err := checkQuota("_per_user", quotas.User, users, memoryBytes); err != nil {
		return err
	}
	return checkQuota("", quotas.All, m.inUse(anybody), memoryBytes)
}

// counted needs m.mu. It yields the sandboxes that count against the quotas.
func (m *Manager) counted(yield func(*Sandbox) bool) {
	for _, sandboxes := range []map[*Sandbox]bool{m.admitted, m.saving} {
		for s := range sandboxes {
			if !yield(s) {
				return
			}
		}
	}
}

func anybody(policy.Owner) bool { return true }

// inUse needs m.mu. It sums the sandboxes of the owners that count.
func (m *Manager) inUse(counts func(policy.Owner) bool) (used config.Quota) {
	for s := range m.counted {
		if counts(s.Owner()) {
			used.Sandboxes++
			used.MemoryBytes += s.memoryBytes
		}
	}
	return used
}

func checkQuota(suffix string, quota, used config.Quota, memoryBytes int64) error {
	if used.Sandboxes >= quota.Sandboxes {
		return api.Errorf(api.CodeQuotaExceeded, "quotas.sandboxes%s is %d, and all are in use; delete a sandbox or try again later", suffix, quota.Sandboxes)
	}
	if used.MemoryBytes+memoryBytes > quota.MemoryBytes {
		return api.Errorf(api.CodeQuotaExceeded, "quotas.memory%s is %d bytes, and %d more do not fit; ask for less memory, delete a sandbox or try again later",
			suffix, quota.MemoryBytes, memoryBytes)
	}
	return nil
}
