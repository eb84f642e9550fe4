package policy

import (
	"cmp"
	"math"

	"github.com/sandboxd/sandboxd/api"
)

// The least that the agent and a shell can run in.
const (
	MinMemoryBytes = 32 << 20
	MinCPUs        = 0.05
	MinTmpfsBytes  = 64 << 10
	MinDiskBytes   = 16 << 20
)

func (p *Profile) pastMost(field string, asked any, key string, most any) error {
	return api.Errorf(api.CodeForbidden, "%s: %v is more than the profile %q allows; its %s is %v", field, asked, p.Name, key, most)
}

func (p *Profile) limits(asked api.Limits) (limits api.Limits, err error) {
	limits = api.Limits{
		MemoryBytes: cmp.Or(asked.MemoryBytes, p.Limits.MemoryBytes), CPUs: cmp.Or(asked.CPUs, p.Limits.CPUs),
		Pids: cmp.Or(asked.Pids, p.Limits.Pids), DiskBytes: cmp.Or(asked.DiskBytes, p.Limits.DiskBytes),
	}
	if err := p.checkLimits(limits); err != nil {
		return limits, err
	}
	limits.CPUs = math.Round(limits.CPUs*1000) / 1000 // finer than this is lost in the cgroup's quota

	// Files count against memory. With these shares, one full place gives ENOSPC and not a kill.
	workspace := place{"workspace", asked.WorkspaceBytes, p.Limits.WorkspaceBytes, p.MaxLimits.WorkspaceBytes, limits.MemoryBytes / 2}
	limits.WorkspaceBytes, err = p.placeBytes(workspace, limits)
	if err != nil {
		return limits, err
	}
	tmp := place{"tmp", asked.TmpBytes, p.Limits.TmpBytes, p.MaxLimits.TmpBytes, limits.MemoryBytes / 4}
	limits.TmpBytes, err = p.placeBytes(tmp, limits)
	return limits, err
}

func (p *Profile) checkLimits(limits api.Limits) error {
	most := p.MaxLimits
	switch {
	case limits.MemoryBytes > most.MemoryBytes:
		return p.pastMost("limits.memory_bytes", limits.MemoryBytes, "max_limits.memory", most.MemoryBytes)
	case limits.CPUs > most.CPUs:
		return p.pastMost("limits.cpus", limits.CPUs, "max_limits.cpus", most.CPUs)
	case limits.Pids > most.Pids:
		return p.pastMost("limits.pids", limits.Pids, "max_limits.pids", most.Pids)
	case limits.DiskBytes > 0 && most.DiskBytes == 0:
		return api.Errorf(api.CodeForbidden, "limits.disk_bytes: the profile %q permits no disk; use another, or ask an admin to set its max_limits.disk", p.Name)
	case limits.DiskBytes > most.DiskBytes:
		return p.pastMost("limits.disk_bytes", limits.DiskBytes, "max_limits.disk", most.DiskBytes)
	case limits.MemoryBytes < MinMemoryBytes:
		return api.Errorf(api.CodeInvalidRequest, "limits.memory_bytes: a sandbox needs at least %d (32 MiB)", MinMemoryBytes)
	case limits.CPUs < MinCPUs:
		return api.Errorf(api.CodeInvalidRequest, "limits.cpus: a sandbox needs at least %v", MinCPUs)
	case limits.DiskBytes != 0 && limits.DiskBytes < MinDiskBytes:
		return api.Errorf(api.CodeInvalidRequest, "limits.disk_bytes: a disk needs at least %d (16 MiB)", MinDiskBytes)
	}
	return nil
}

// place is what decides the size of the workspace, or of /tmp. All but share may be zero, for not given.
type place struct {
	key                       string
	asked, usual, most, share int64
}

// placeBytes returns 0 for a place that is on the disk, as one is unless it has been given a size of its own.
func (p *Profile) placeBytes(place place, limits api.Limits) (int64, error) {
	field := "limits." + place.key + "_bytes"
	most := cmp.Or(place.most, math.MaxInt64)
	switch {
	case place.asked > most:
		return 0, p.pastMost(field, place.asked, "max_limits."+place.key, most)
	case place.asked != 0 && (place.asked < MinTmpfsBytes || place.asked > limits.MemoryBytes):
		return 0, api.Errorf(api.CodeInvalidRequest,
			"%s: must be from %d up to memory_bytes (%d), since files are kept in memory", field, MinTmpfsBytes, limits.MemoryBytes)
	case place.asked != 0:
		return place.asked, nil
	case place.usual != 0:
		return min(place.usual, limits.MemoryBytes), nil
	case limits.DiskBytes != 0:
		return 0, nil
	}
	return min(place.share, most), nil
}
