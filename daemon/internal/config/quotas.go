package config

import (
	"cmp"

	"github.com/sandboxd/sandboxd/daemon/internal/document"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
)

// Quotas bound what is alive or stored at once.
type Quotas struct {
	All, User, Tenant Quota
	// Snapshots bounds their compressed bytes. All is for the state directory alone, and zero is no cap.
	Snapshots fair.Limits
	// Templates bounds what they add to their images. If All is zero, it is no cap.
	Templates fair.Limits
	// JobLogBytes bounds all users' job logs together. Zero is no cap.
	JobLogBytes int64
	// PulledImageBytes bounds the unused images that were pulled by a pattern.
	PulledImageBytes int64
	// Buffers bounds the daemon's own memory. If All is zero, it follows from the memory that the daemon has.
	Buffers fair.Limits
	// Disk bounds the sum of the live sandboxes' disks. Zero is no cap.
	Disk fair.Limits
	// DiskFloorBytes is the free space that the engine's filesystem must keep.
	DiskFloorBytes int64
}

// Quota bounds sandboxes by their number, and by the sum of their memory limits.
type Quota struct{ Sandboxes, MemoryBytes int64 }

type quotas struct {
	Sandboxes          count `yaml:"sandboxes"`
	SandboxesPerUser   count `yaml:"sandboxes_per_user"`
	SandboxesPerTenant count `yaml:"sandboxes_per_tenant"`
	Memory             size  `yaml:"memory"`
	MemoryPerUser      size  `yaml:"memory_per_user"`
	MemoryPerTenant    size  `yaml:"memory_per_tenant"`
	Snapshots          size  `yaml:"snapshots"`
	SnapshotsPerUser   size  `yaml:"snapshots_per_user"`
	SnapshotsPerTenant size  `yaml:"snapshots_per_tenant"`
	Templates          size  `yaml:"templates"`
	TemplatesPerUser   size  `yaml:"templates_per_user"`
	TemplatesPerTenant size  `yaml:"templates_per_tenant"`
	JobLogs            size  `yaml:"job_logs"`
	PulledImages       size  `yaml:"pulled_images"`
	Buffers            size  `yaml:"buffers"`
	BuffersPerUser     size  `yaml:"buffers_per_user"`
	BuffersPerTenant   size  `yaml:"buffers_per_tenant"`
	Disk               size  `yaml:"disk"`
	DiskPerUser        size  `yaml:"disk_per_user"`
	DiskPerTenant      size  `yaml:"disk_per_tenant"`
	DiskFloor          size  `yaml:"disk_floor"`
}

func (q quotas) resolve(at document.Place) Quotas {
	for key, bytes := range map[string]size{
		"memory": q.Memory, "memory_per_user": q.MemoryPerUser, "memory_per_tenant": q.MemoryPerTenant,
		"buffers": q.Buffers, "buffers_per_user": q.BuffersPerUser, "buffers_per_tenant": q.BuffersPerTenant,
	} {
		checkMemory(at.At(key), bytes)
	}
	for key, bytes := range map[string]size{
		"disk": q.Disk, "disk_per_user": q.DiskPerUser, "disk_per_tenant": q.DiskPerTenant, "disk_floor": q.DiskFloor,
		"templates": q.Templates, "templates_per_user": q.TemplatesPerUser, "templates_per_tenant": q.TemplatesPerTenant,
	} {
		checkDisk(at.At(key), bytes)
	}
	// A cap whose unit was forgotten would delete every log.
	if q.JobLogs != 0 && q.JobLogs < minLogBytes {
		at.At("job_logs").Fail("must be at least 128KiB; a number with no unit is bytes")
	}
	memory := cmp.Or(q.Memory, 64<<30)
	usersSnapshots := cmp.Or(q.SnapshotsPerUser, 10<<30)
	usersTemplates := cmp.Or(q.TemplatesPerUser, 10<<30)
	return Quotas{
		All:    Quota{int64(cmp.Or(q.Sandboxes, 256)), int64(memory)},
		User:   Quota{int64(cmp.Or(q.SandboxesPerUser, 64)), int64(cmp.Or(q.MemoryPerUser, memory))},
		Tenant: Quota{int64(cmp.Or(q.SandboxesPerTenant, 16)), int64(cmp.Or(q.MemoryPerTenant, memory))},
		Snapshots: fair.Limits{
			All: int64(q.Snapshots), User: int64(usersSnapshots), Tenant: int64(cmp.Or(q.SnapshotsPerTenant, usersSnapshots)),
		},
		Templates: fair.Limits{
			All: int64(q.Templates), User: int64(usersTemplates), Tenant: int64(cmp.Or(q.TemplatesPerTenant, usersTemplates)),
		},
		JobLogBytes:      int64(q.JobLogs),
		PulledImageBytes: resolvePulledImages(at.At("pulled_images"), q.PulledImages),
		Disk:             fair.Limits{All: int64(q.Disk), User: int64(q.DiskPerUser), Tenant: int64(q.DiskPerTenant)},
		DiskFloorBytes:   int64(cmp.Or(q.DiskFloor, 2<<30)),
		Buffers: fair.Limits{
			All: int64(q.Buffers), User: int64(cmp.Or(q.BuffersPerUser, 2<<30)), Tenant: int64(cmp.Or(q.BuffersPerTenant, 1<<30)),
		},
	}
}
