package docker

import (
	"fmt"
	"math"
	"path/filepath"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
)

const (
	labelInstance = "sandboxd.instance"
	labelSandbox  = "sandboxd.sandbox"
	// An image has labels of its own, since a container inherits them and must not then be swept.
	labelMaker  = "sandboxd.made-by"
	labelLayer  = "sandboxd.layer"
	agentTarget = link.AgentPath
	cpuPeriod   = 100_000 // microseconds
)

// site is what every container of one daemon shares.
type site struct {
	instance string
	dir      string // holds the bind sources
	agent    string // the path of the agent's copy
	// denials is the second layer of the syscall filter, without debuggers and with. The agent installs the first.
	denials map[bool]string
}

func (s site) name(sandboxID string) string { return "sandboxd-" + s.instance + "-" + sandboxID }

func (s site) linkDir(sandboxID string) string { return filepath.Join(s.dir, "links", sandboxID) }

func bind(source, target string) mount.Mount {
	return mount.Mount{Type: mount.TypeBind, Source: source, Target: target, ReadOnly: true}
}

// settings is the whole of what Docker is asked for.
func (s site) settings(spec containers.Spec, on host, image containers.Image) (*container.Config, *container.HostConfig) {
	mounts := []mount.Mount{bind(s.agent, agentTarget), bind(s.linkDir(spec.SandboxID), link.Dir)}
	etc, _ := s.etcDir(spec)
	for _, name := range mountedInEtc(spec.Disk != nil) {
		mounts = append(mounts, bind(filepath.Join(etc, name), "/etc/"+name))
	}
	if spec.Project != nil {
		mounts = append(mounts, projectMount(*spec.Project))
	}

	tmpfs := map[string]string{}
	for _, place := range spec.Writable {
		execute, mode := "exec", "0755"
		switch place.Path {
		case "/tmp":
			mode = "1777"
		case "/dev/shm":
			execute, mode = "noexec", "1777"
		}
		// Empty files take no space but do take kernel memory, so bound their number too.
		inodes := max(place.SizeBytes/4096, 1024)
		tmpfs[place.Path] = fmt.Sprintf("rw,%s,nosuid,nodev,size=%d,nr_inodes=%d,mode=%s,uid=%d,gid=%d",
			execute, place.SizeBytes, inodes, mode, spec.UID, spec.GID)
	}

	config := &container.Config{
		Image:       spec.ImageID,
		Entrypoint:  []string{agentTarget},
		Env:         agentEnv(image.Env),
		User:        startingUser(spec.Disk, spec.UID, spec.GID),
		WorkingDir:  "/",
		Hostname:    containers.Hostname,
		Labels:      map[string]string{labelInstance: s.instance, labelSandbox: spec.SandboxID},
		Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
		// Beyond NetworkMode none, this skips Docker's network set-up, which is most of a cold start.
		NetworkDisabled: true,
	}
	forRuntime(spec, config)
	limits := containers.HostLimits(spec.Runtime, spec.Limits)
	host := &container.HostConfig{
		Runtime:        spec.Runtime,
		AutoRemove:     !spec.Keep,
		Init:           new(false),
		RestartPolicy:  container.RestartPolicy{Name: container.RestartPolicyDisabled},
		LogConfig:      container.LogConfig{Type: "none"},
		NetworkMode:    "none",
		IpcMode:        container.IPCModePrivate,
		CgroupnsMode:   container.CgroupnsModePrivate,
		CapDrop:        []string{"ALL"},
		CapAdd:         containers.StartingCapabilities(spec.Disk, spec.UID),
		SecurityOpt:    []string{"no-new-privileges", "seccomp=" + s.denials[spec.Debug]},
		ReadonlyRootfs: spec.Disk == nil,
		StorageOpt:     on.storageOptions(spec.Disk, image),
		ReadonlyPaths:  on.readOnlyPaths(),
		Mounts:         mounts,
		Tmpfs:          tmpfs,
		Sysctls: map[string]string{
			"kernel.shm_rmid_forced":              "1", // shared memory dies with its last user
			"net.ipv4.ip_unprivileged_port_start": "0", // the agent listens on 53, 80 and 443
		},
		Resources: container.Resources{
			Memory:     limits.MemoryBytes,
			MemorySwap: limits.MemoryBytes,
			// Not NanoCPUs, which Docker refuses when it exceeds the host's cores.
			CPUPeriod: cpuPeriod,
			CPUQuota:  int64(math.Round(limits.CPUs * cpuPeriod)),
			PidsLimit: new(limits.Pids),
		},
	}
	if spec.Reuse {
		host.Sysctls["net.ipv4.tcp_max_tw_buckets"] = "0" // a closed connection would keep its port for a minute
	}
	return config, host
}

// mountedInEtc names those of [containers.EtcFiles] that a container mounts. With the
// network disabled Docker writes no hosts file. A mounted file cannot be replaced,
// as useradd would, so on a disk the agent writes them. There Docker would mount
// a hostname that can be written, which is on the host and outside the quota.
func mountedInEtc(onDisk bool) []string {
	if onDisk {
		return []string{"hostname"}
	}
	return []string{"hosts", "resolv.conf", "passwd", "group"}
}
