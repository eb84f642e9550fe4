package containers

import (
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/seccomp"
)

// Record is Docker's own account of a container, in the terms that attestation checks.
type Record struct {
	ImageID         string
	User            string
	ReadOnlyRoot    bool
	CapDrop, CapAdd []string
	NoNewPrivileges bool
	Seccomp         string // the profile's digest, or "" for Docker's default
	NetworkMode     string
	NetworkDisabled bool
	MemoryBytes     int64
	SwapBytes       int64
	CPUs            float64
	Pids            int64
	Project         *api.Project // what is mounted where a project goes, if anything
	// Extras lists each way into the host that the container has and was not meant to have.
	Extras []string
}

func newRecord(inspected container.InspectResponse) Record {
	config, host := inspected.Config, inspected.HostConfig
	if config == nil || host == nil {
		return Record{} // fails every check
	}
	record := Record{
		ImageID: inspected.Image, User: config.User, ReadOnlyRoot: host.ReadonlyRootfs,
		CapDrop: host.CapDrop, CapAdd: host.CapAdd,
		NetworkMode: string(host.NetworkMode), NetworkDisabled: config.NetworkDisabled,
		MemoryBytes: host.Memory, SwapBytes: host.MemorySwap - host.Memory,
	}
	if host.CPUPeriod > 0 {
		record.CPUs = float64(host.CPUQuota) / float64(host.CPUPeriod)
	}
	if host.PidsLimit != nil {
		record.Pids = *host.PidsLimit
	}
	extra := func(found bool, name string) {
		if found {
			record.Extras = append(record.Extras, name)
		}
	}
	for _, option := range host.SecurityOpt {
		if profile, ok := strings.CutPrefix(option, "seccomp="); ok {
			record.Seccomp = seccomp.Digest(profile)
		} else if option == "no-new-privileges" {
			record.NoNewPrivileges = true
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
	for _, file := range etcFiles(UID, UID) {
		ours = append(ours, "/etc/"+file.name)
	}
	for _, point := range inspected.Mounts {
		if point.Type == mount.TypeBind && point.Destination == api.ProjectDir {
			record.Project = &api.Project{Path: point.Source, Writable: point.RW}
			continue
		}
		extra(point.Type != mount.TypeTmpfs && (point.RW || !slices.Contains(ours, point.Destination)), "a mount at "+point.Destination)
	}
	return record
}
