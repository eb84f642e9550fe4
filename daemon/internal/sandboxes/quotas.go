package sandboxes

import (
	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// usage is what some sandboxes take of the quotas.
type usage struct {
	config.Quota
	diskBytes int64
}

// tally keeps the sums of the sandboxes that count against the quotas. The pool is left out: it gives
// way to callers. The manager's lock guards it. The zero tally is empty, and can only be read.
type tally struct {
	sandboxes map[*Sandbox]bool
	lent      map[*Sandbox]bool // those among them whose containers the pool expects back
	used      map[scope]usage
}

func newTally() tally {
	return tally{sandboxes: map[*Sandbox]bool{}, lent: map[*Sandbox]bool{}, used: map[scope]usage{}}
}

func (t tally) add(s *Sandbox) {
	t.sandboxes[s] = true
	if s.isLent() {
		t.lent[s] = true
	}
	t.change(s, 1)
}

// remove is for a sandbox that is counted.
func (t tally) remove(s *Sandbox) {
	delete(t.sandboxes, s)
	delete(t.lent, s)
	t.change(s, -1)
}

func (t tally) change(s *Sandbox, sign int64) {
	for _, scope := range scopesOf(s.Owner()) {
		used := t.used[scope]
		used.Sandboxes += sign
		used.MemoryBytes += sign * s.memoryBytes
		used.diskBytes += sign * s.diskBytes
		t.used[scope] = used
		if used.Sandboxes == 0 {
			delete(t.used, scope)
		}
	}
}

// stopLingering needs m.mu. It does nothing for nil, or for a sandbox that does not linger.
func (m *Manager) stopLingering(s *Sandbox) {
	if m.lingering[s] {
		delete(m.lingering, s)
		m.counted.remove(s)
	}
}

// checkQuotas says whether a plan's sandbox fits beside the others.
func (m *Manager) checkQuotas(plan *policy.Plan, others tally) error {
	owner := plan.Caller.Owner()
	quotas := m.Config().Quotas
	more := plan.Limits
	more.MemoryBytes = plan.Profile.Reserves(plan.Limits)
	if owner.Tenant != "" {
		if err := others.used[scope{owner: owner}].check("_per_tenant", quotas.Tenant, quotas.Disk.Tenant, more); err != nil {
			return err
		}
	}
	if err := others.used[scope{owner: owner.User()}].check("_per_user", quotas.User, quotas.Disk.User, more); err != nil {
		return err
	}
	return others.used[everybody].check("", quotas.All, quotas.Disk.All, more)
}

// check takes a diskQuota of zero for no cap.
func (u usage) check(suffix string, quota config.Quota, diskQuota int64, more api.Limits) error {
	switch {
	case u.Sandboxes >= quota.Sandboxes:
		return api.Errorf(api.CodeQuotaExceeded, "quotas.sandboxes%s is %d, and all are in use; delete a sandbox or try again later", suffix, quota.Sandboxes)
	case u.MemoryBytes+more.MemoryBytes > quota.MemoryBytes:
		return api.Errorf(api.CodeQuotaExceeded, "quotas.memory%s is %d bytes, and %d more do not fit; ask for less memory, delete a sandbox or try again later",
			suffix, quota.MemoryBytes, more.MemoryBytes)
	case more.DiskBytes > 0 && diskQuota > 0 && u.diskBytes+more.DiskBytes > diskQuota:
		return api.Errorf(api.CodeQuotaExceeded,
			"quotas.disk%s is %d bytes, and %d more do not fit; ask for a smaller disk, delete a sandbox or try again later", suffix, diskQuota, more.DiskBytes)
	}
	return nil
}
