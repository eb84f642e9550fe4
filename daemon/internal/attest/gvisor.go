package attest

import (
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
)

// gvisor stands for [checks.linux] under gVisor. A check whose evidence differs has another name, which says where that came from.
func (c *checks) gvisor(want api.Policy, seen link.Report) {
	// It has no ambient set.
	c.capabilities(want.Capabilities, seen.Status, "CapInh")
	c.Same("no_new_privileges_by_prctl", 1, seen.Inside.NoNewPrivileges)
	c.Same("seccomp_mode_by_prctl", 2, seen.Inside.SeccompMode)
	if want.Debug {
		c.closedToDebuggers(seen.Debug)
	}
	c.list(seen.Filter, link.ProbeUnlisted, link.ProbeSocket, link.ProbeLimits)
	c.root(want.Disk, seen)
	c.limits(containers.HostLimits(want.Runtime, want.Limits), seen, "_on_host")
	c.Same("pids_limit_inside", want.Limits.Pids+link.AgentThreads, seen.Inside.Pids)
	c.Same("fork_past_pids_limit", "EAGAIN", seen.Inside.ForkPastLimit)

	// Under an overlay of gVisor's own, what is written never reaches the host.
	var overlaid []string
	for _, mount := range seen.Mounts {
		onHost := mount.Path == "/" && want.Disk != nil || mount.Path == api.ProjectDir && want.Project != nil
		if onHost && mount.Type != "9p" {
			overlaid = append(overlaid, mount.Path+" "+mount.Type)
		}
	}
	c.Same("gvisor_overlays", "none", containers.List(overlaid))
}

// withoutEmulated leaves out the devices and the cgroups that gVisor makes up. None of them leads to the host.
func withoutEmulated(seen link.Report) link.Report {
	emulated := []link.Device{{Path: "/dev/fuse", Major: 10, Minor: 229}, {Path: "/dev/net/tun", Major: 10, Minor: 200}}
	seen.Devices = slices.DeleteFunc(slices.Clone(seen.Devices), func(device link.Device) bool { return slices.Contains(emulated, device) })
	seen.Mounts = slices.DeleteFunc(slices.Clone(seen.Mounts), func(mount link.Mount) bool {
		return mount.Type == "cgroup" && strings.HasPrefix(mount.Path, "/sys/fs/cgroup/")
	})
	return seen
}
