package sandboxes

import (
	"iter"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// usage is what some sandboxes take of the quotas.
type usage struct {
	config.Quota
	diskBytes int64
}

func (u *usage) add(s *Sandbox) {
	u.Sandboxes++
	u.MemoryBytes += s.memoryBytes
	u.diskBytes += s.diskBytes
}

// counted needs m.mu. It yields the sandboxes that count against the quotas. The pool is left out: it gives way to callers.
func (m *Manager) counted(yield func(*Sandbox) bool) {
	for _, sandboxes := range []map[*Sandbox]bool{m.admitted, m.lingering} {
		for s := range sandboxes {
			if !yield(s) {
				return
			}
		}
	}
}

func noSandboxes(func(*Sandbox) bool) {}

// checkQuotas says whether a plan's sandbox fits beside the others.
func (m *Manager) checkQuotas(plan *policy.Plan, others iter.Seq[*Sandbox]) error {
	owner := plan.Caller.Owner()
	var all, user, tenant usage
	for s := range others {
		all.add(s)
		if s.Owner().User() == owner.User() {
			user.add(s)
		}
		if s.Owner() == owner {
			tenant.add(s)
		}
	}
	quotas := m.Config().Quotas
	if owner.Tenant != "" {
		if err := tenant.check("_per_tenant", quotas.Tenant, quotas.Disk.Tenant, plan.Limits); err != nil {
			return err
		}
	}
	if err := user.check("_per_user", quotas.User, quotas.Disk.User, plan.Limits); err != nil {
		return err
	}
	return all.check("", quotas.All, quotas.Disk.All, plan.Limits)
}

// check takes a diskQuota of zero for no cap.
func (u *usage) check(suffix string, quota config.Quota, diskQuota int64, more api.Limits) error {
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
