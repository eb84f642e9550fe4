package docker

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/seccomp"
)

// record is Docker's own account of a container, in the terms that attestation checks.
type record struct {
	PID             int // of the agent, on the host
	ImageID         string
	User            string
	Runtime         string
	ReadOnlyRoot    bool
	AutoRemove      bool
	CapDrop, CapAdd []string
	NoNewPrivileges bool
	Seccomp         string // the profile's digest, or "" for Docker's default
	NetworkMode     string
	NetworkDisabled bool
	MemoryBytes     int64
	SwapBytes       int64
	CPUs            float64
	Pids            int64
	DiskBytes       int64        // the size that its storage was given, or 0
	Project         *api.Project // what is mounted where a project goes, if anything
	// Extras lists each way into the host that the container has and was not meant to have.
	Extras []string
}

func newRecord(inspected container.InspectResponse) record {
	config, host := inspected.Config, inspected.HostConfig
	if config == nil || host == nil {
		return record{} // fails every check
	}
	found := record{
		ImageID: inspected.Image, User: config.User, ReadOnlyRoot: host.ReadonlyRootfs, AutoRemove: host.AutoRemove,
		CapDrop: host.CapDrop, CapAdd: host.CapAdd, Runtime: host.Runtime,
		NetworkMode: string(host.NetworkMode), NetworkDisabled: config.NetworkDisabled,
		MemoryBytes: host.Memory, SwapBytes: host.MemorySwap - host.Memory,
	}
	if inspected.State != nil {
		found.PID = inspected.State.Pid
	}
	found.DiskBytes, _ = strconv.ParseInt(host.StorageOpt["size"], 10, 64)
	if host.CPUPeriod > 0 {
		found.CPUs = float64(host.CPUQuota) / float64(host.CPUPeriod)
	}
	if host.PidsLimit != nil {
		found.Pids = *host.PidsLimit
	}
	extra := func(has bool, name string) {
		if has {
			found.Extras = append(found.Extras, name)
		}
	}
	for _, option := range host.SecurityOpt {
		if profile, ok := strings.CutPrefix(option, "seccomp="); ok {
			found.Seccomp = seccomp.Digest(profile)
		} else if option == "no-new-privileges" {
			found.NoNewPrivileges = true
		} else {
			extra(true, "security option "+option)
		}
	}
	extra(host.Privileged, "privileged")
	extra(len(host.Devices)+len(host.DeviceRequests)+len(host.DeviceCgroupRules) > 0, "devices")
	extra(host.PidMode != "", "a shared PID namespace")
	extra(!host.IpcMode.IsPrivate(), "a shared IPC namespace")
	extra(host.UTSMode != "", "a shared UTS namespace")
	extra(host.CgroupnsMode.IsHost(), "a shared cgroup namespace")

	ours := []string{agentTarget, link.Dir}
	for name := range containers.EtcFiles(containers.Spec{}) {
		ours = append(ours, "/etc/"+name)
	}
	for _, point := range inspected.Mounts {
		if point.Type == mount.TypeBind && point.Destination == api.ProjectDir {
			found.Project = &api.Project{Path: point.Source, Writable: point.RW}
			continue
		}
		extra(point.Type != mount.TypeTmpfs && (point.RW || !slices.Contains(ours, point.Destination)), "a mount at "+point.Destination)
	}
	return found
}

// checks holds the record against a policy, and the digest of the filter that Docker was given.
func (r record) checks(want api.Policy, denials string) containers.Checks {
	var c containers.Checks
	c.Same("docker_image", want.ImageID, r.ImageID)
	c.Same("docker_user", startingUser(want.Disk, want.UID, want.GID), r.User)
	c.Same("docker_read_only_root", want.Disk == nil, r.ReadOnlyRoot)
	added := strings.ReplaceAll(containers.List(r.CapAdd), "CAP_", "") // as later releases of Docker write them
	c.Same("docker_capabilities", "drop ALL, add "+containers.List(containers.StartingCapabilities(want.Disk, want.UID)), "drop "+containers.List(r.CapDrop)+", add "+added)
	c.Same("docker_no_new_privileges", true, r.NoNewPrivileges)
	c.Same("docker_seccomp", denials, cmp.Or(r.Seccomp, "Docker's default"))
	c.Same("docker_network_mode", "none", r.NetworkMode)
	c.Same("docker_network_disabled", true, r.NetworkDisabled)
	limits := containers.HostLimits(want.Runtime, want.Limits)
	c.Same("docker_memory", limits.MemoryBytes, r.MemoryBytes)
	c.Same("docker_swap", 0, r.SwapBytes)
	c.Same("docker_cpus", limits.CPUs, r.CPUs)
	c.Same("docker_pids", limits.Pids, r.Pids)
	if want.Runtime != "" {
		c.Same(containers.CheckRuntime, want.Runtime, r.Runtime)
	}
	if want.Disk != nil && want.Disk.Quota == api.QuotaHard {
		c.Add("docker_disk", fmt.Sprintf("%d, and the image", want.Disk.SizeBytes), r.DiskBytes, r.DiskBytes >= want.Disk.SizeBytes)
	}
	if want.Persist {
		c.Same("docker_keeps_disk", containers.Kept(want), !r.AutoRemove)
	}

	extras := slices.Clone(r.Extras)
	if r.Project != nil && want.Project == nil {
		extras = append(extras, "a mount at "+api.ProjectDir)
	}
	c.Same("docker_host_access", "none", containers.List(extras))

	if want.Project != nil {
		source := "none"
		if r.Project != nil {
			source = containers.Access(r.Project.Path, r.Project.Writable)
		}
		c.Same("docker_project", containers.Access(want.Project.Path, want.Project.Writable), source)
	}
	return c
}

// hasLimits says whether Docker kept every limit that it was asked for.
func (r record) hasLimits(asked api.Limits) bool {
	return r.MemoryBytes == asked.MemoryBytes && r.SwapBytes == 0 && r.CPUs > 0 && r.Pids > 0
}
