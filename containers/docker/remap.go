package docker

// readOnlyPaths returns what a container on this host must not write to, or nil for Docker's own list.
//
// Under user namespace remapping Docker mounts the container's cgroups for writing. With v2 its
// user may then own one and make more, and with v1 anybody may register events. Neither has a limit.
func (h host) readOnlyPaths() []string {
	if !h.remapped {
		return nil
	}
	// Docker's own list, which ours replaces.
	paths := []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"}
	if h.CgroupVersion == "2" {
		return append(paths, "/sys/fs/cgroup")
	}
	// Each is a mount of its own. runc passes over those that the host lacks, and attestation finds any other.
	for _, controller := range []string{
		"blkio", "cpu", "cpuacct", "cpuset", "devices", "freezer", "hugetlb", "memory", "misc",
		"net_cls", "net_prio", "perf_event", "pids", "rdma", "systemd", "unified",
	} {
		paths = append(paths, "/sys/fs/cgroup/"+controller)
	}
	return paths
}
