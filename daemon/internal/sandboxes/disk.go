package sandboxes

import (
	"context"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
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
