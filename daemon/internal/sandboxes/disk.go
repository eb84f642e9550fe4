package sandboxes

import (
	"cmp"
	"context"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// strongestQuota asks the engine only for a plan that has a disk.
func (m *Manager) strongestQuota(ctx context.Context, plan *policy.Plan) (api.DiskQuota, error) {
	engine, hasDisks := m.Engine.(containers.Disks)
	if plan.Limits.DiskBytes == 0 || !hasDisks {
		return "", nil
	}
	return engine.DiskQuota(ctx)
}

// settle completes the plan, now that the image and the quota are known.
func (s *Sandbox) settle(image containers.Image, strongest api.DiskQuota) (err error) {
	s.update(func() {
		err = s.plan.Settle(image, strongest)
		s.record.Workdir = s.plan.Workdir
	})
	if err != nil || s.plan.Limits.DiskBytes == 0 {
		return err
	}
	return s.manager.CheckFloor()
}

// CheckFloor refuses while the engine's filesystem is under its floor of free space.
func (m *Manager) CheckFloor() error {
	if m.warden == nil {
		return nil
	}
	return m.warden.CheckFloor()
}

// watchDisk puts the sandbox's disk, if it has one, under the warden until the sandbox ends.
func (s *Sandbox) watchDisk(want api.Policy) {
	if want.Disk == nil {
		return
	}
	watch := s.manager.warden.Watch(s.linked, s.ID, s.machine.disk, *want.Disk, func(reason api.EndReason) {
		s.End(reason)
		s.cut() // even in its last save
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.disk = watch
}

// checkDiskQuotas needs m.mu.
func (m *Manager) checkDiskQuotas(owner policy.Owner, diskBytes int64) error {
	if diskBytes == 0 {
		return nil
	}
	var used fair.Limits
	for s := range m.counted {
		used.All += s.diskBytes
		if s.Owner().UID == owner.UID {
			used.User += s.diskBytes
		}
		if s.Owner() == owner {
			used.Tenant += s.diskBytes
		}
	}
	check := func(suffix string, quota, used int64) error {
		if quota == 0 || used+diskBytes <= quota {
			return nil
		}
		return api.Errorf(api.CodeQuotaExceeded,
			"quotas.disk%s is %d bytes, and %d more do not fit; ask for a smaller disk, delete a sandbox or try again later", suffix, quota, diskBytes)
	}
	quotas := m.Config().Quotas.Disk
	if owner.Tenant == "" {
		quotas.Tenant = 0
	}
	return cmp.Or(check("_per_tenant", quotas.Tenant, used.Tenant), check("_per_user", quotas.User, used.User), check("", quotas.All, used.All))
}
