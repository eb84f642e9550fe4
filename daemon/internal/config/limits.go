package config

import (
	"cmp"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/document"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

type limits struct {
	Memory    size  `yaml:"memory"`
	CPUs      cores `yaml:"cpus"`
	Pids      count `yaml:"pids"`
	Workspace size  `yaml:"workspace"`
	Tmp       size  `yaml:"tmp"`
	Disk      size  `yaml:"disk"`
}

// bounded fills in a default and its maximum. One that is left out gives way to one that is written.
func bounded[T cmp.Ordered](at document.Place, value, most, builtIn, builtInMost T) (T, T) {
	most = cmp.Or(most, max(builtInMost, value))
	if value > most {
		at.Fail("is above the profile's maximum")
	}
	return cmp.Or(value, min(builtIn, most)), most
}

func checkLeast(at document.Place, bytes, least size, written string) {
	if bytes != 0 && bytes < least {
		at.Fail("must be at least %s; a number with no unit is bytes", written)
	}
}

func checkMemory(at document.Place, bytes size) {
	checkLeast(at, bytes, policy.MinMemoryBytes, "32MiB")
}

func checkDisk(at document.Place, bytes size) { checkLeast(at, bytes, policy.MinDiskBytes, "16MiB") }

func (l limits) check(at document.Place) {
	checkMemory(at.At("memory"), l.Memory)
	checkDisk(at.At("disk"), l.Disk)
	checkLeast(at.At("workspace"), l.Workspace, policy.MinTmpfsBytes, "64KiB")
	checkLeast(at.At("tmp"), l.Tmp, policy.MinTmpfsBytes, "64KiB")
	if l.CPUs != 0 && l.CPUs < policy.MinCPUs {
		at.At("cpus").Fail("must be at least %v", policy.MinCPUs)
	}
}

func (p profile) resolveLimits(out *policy.Profile, at document.Place) {
	out.TTL, out.MaxTTL = bounded(at.At("ttl"), time.Duration(p.TTL), time.Duration(p.MaxTTL), time.Hour, 24*time.Hour)
	usual, most, in := &out.Limits, &out.MaxLimits, at.At("limits")
	usual.MemoryBytes, most.MemoryBytes = bounded(in.At("memory"), int64(p.Limits.Memory), int64(p.MaxLimits.Memory), 1<<30, 8<<30)
	usual.CPUs, most.CPUs = bounded(in.At("cpus"), float64(p.Limits.CPUs), float64(p.MaxLimits.CPUs), 1, 4)
	usual.Pids, most.Pids = bounded(in.At("pids"), int64(p.Limits.Pids), int64(p.MaxLimits.Pids), 256, 2048)
	usual.DiskBytes, most.DiskBytes = bounded(in.At("disk"), int64(p.Limits.Disk), int64(p.MaxLimits.Disk), 0, 0)
	usual.WorkspaceBytes, most.WorkspaceBytes = inMemory(in.At("workspace"), p.Limits.Workspace, p.MaxLimits.Workspace, usual.MemoryBytes)
	usual.TmpBytes, most.TmpBytes = inMemory(in.At("tmp"), p.Limits.Tmp, p.MaxLimits.Tmp, usual.MemoryBytes)
	p.Limits.check(in)
	p.MaxLimits.check(at.At("max_limits"))
}

// inMemory checks the size of a place and its maximum. Either may be zero, and then follows from the memory.
func inMemory(at document.Place, value, most size, memoryBytes int64) (int64, int64) {
	switch {
	case most != 0 && value > most:
		at.Fail("is above the profile's maximum")
	case int64(value) > memoryBytes:
		at.Fail("is above limits.memory, and these files are kept in memory; for more room, give the profile a limits.disk instead")
	}
	return int64(value), int64(most)
}

// resolveMachine reads the freedoms that a profile grants, once its limits are known.
func (p profile) resolveMachine(out *policy.Profile, at document.Place) {
	out.Policed = p.DiskQuota == api.QuotaPoliced
	out.Root = p.User == api.UserRoot
	out.AllowRoot = p.AllowRoot
	out.AllowDebug = p.AllowDebug
	switch {
	case p.DiskQuota != "" && p.DiskQuota != api.QuotaHard && !out.Policed:
		at.At("disk_quota").Fail("must be hard or policed")
	case p.DiskQuota != "" && out.MaxLimits.DiskBytes == 0:
		at.At("disk_quota").Warn("has no effect without limits.disk or max_limits.disk")
	}
	switch {
	case p.User != "" && p.User != api.UserSandbox && !out.Root:
		at.At("user").Fail("must be sandbox or root; for who may use the profile, the key is users")
	case out.Root && !out.AllowRoot:
		at.At("user").Fail("root needs allow_root: true")
	case out.Root && out.Limits.DiskBytes == 0:
		at.At("user").Fail("root needs a disk; set limits.disk")
	case out.AllowRoot && out.MaxLimits.DiskBytes == 0:
		at.At("allow_root").Fail("root needs a disk; set limits.disk or max_limits.disk")
	}
}
