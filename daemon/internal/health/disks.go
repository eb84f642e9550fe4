package health

import (
	"maps"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// disks checks the profiles that permit one against the host, and says nothing if there is none.
func (c *Checker) disks(f *findings, host api.Host, profiles map[string]*policy.Profile) {
	var withDisk, withRoot []string
	for _, name := range slices.Sorted(maps.Keys(profiles)) {
		profile := profiles[name]
		if profile.MaxLimits.DiskBytes == 0 {
			continue
		}
		withDisk = append(withDisk, name)
		if profile.AllowRoot && !containers.IsGVisor(profile.Runtime) {
			withRoot = append(withRoot, name)
		}
		status := api.HealthWarning
		if name == policy.DefaultProfile && profile.Limits.DiskBytes > 0 {
			status = api.HealthFailed
		}
		if profile.CheckQuota(host.DiskQuota) == nil {
			f.Pass("disk "+name, "its quota is "+string(host.DiskQuota))
		} else if host.DiskQuota == "" {
			f.Add("disk "+name, status, "this host's storage can be neither limited nor measured", policy.HardQuotaFix)
		} else {
			f.Add("disk "+name, status, "this host has no hard quotas", "set disk_quota: policed in the profile, or "+policy.HardQuotaFix)
		}
	}
	if withDisk != nil && host.DiskQuota != "" && !c.inCluster() {
		if err := c.Sandboxes.CheckFloor(); err != nil {
			f.Warn("disk_floor", containers.Reason(err), "free space where "+c.Engine.Describe().Name+" keeps its data")
		} else {
			f.Pass("disk_floor", "the free space is above it")
		}
	}
	if withRoot != nil && !host.UserNamespaces {
		fix := "give those profiles runtime: runsc; or run Docker with userns-remap, which makes that an ordinary user of the host"
		if c.inCluster() {
			fix = "keep those profiles for callers whom you trust, and their pods on nodes of their own"
		}
		f.Warn("root", "root in a sandbox is uid 0 to the host's kernel, short of capabilities; it is allowed in: "+strings.Join(withRoot, ", "), fix)
	}
}
