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
	hostname      = "sandbox"
	agentTarget   = "/.sandboxd/sandbox-agent"
	cpuPeriod     = 100_000 // microseconds
)

// site is what every container of one daemon shares.
type site struct {
	instance string
	dir      string // holds the bind sources
	agent    string // the path of the agent's copy
	// denials is the second layer of the syscall filter. The agent installs the first.
	denials, denialsDigest string
}

func (s site) name(sandboxID string) string { return "sandboxd-" + s.instance + "-" + sandboxID }

func (s site) linkDir(sandboxID string) string { return filepath.Join(s.dir, "links", sandboxID) }

// settings is the whole of what Docker is asked for.
func (s site) settings(spec containers.Spec, on host, imageEnv []string) (*container.Config, *container.HostConfig) {
	bind := func(source, target string) mount.Mount {
		return mount.Mount{Type: mount.TypeBind, Source: source, Target: target, ReadOnly: true}
	}
	mounts := []mount.Mount{bind(s.agent, agentTarget), bind(s.linkDir(spec.SandboxID), link.Dir)}
	etc, _ := s.etcDir(spec)
	for _, file := range etcFiles(spec.UID, spec.GID) {
		mounts = append(mounts, bind(filepath.Join(etc, file.name), "/etc/"+file.name))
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
		Env:         agentEnv(imageEnv),
		User:        fmt.Sprintf("%d:%d", spec.UID, spec.GID),
		WorkingDir:  "/",
		Hostname:    hostname,
		Labels:      map[string]string{labelInstance: s.instance, labelSandbox: spec.SandboxID},
		Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
		// Beyond NetworkMode none, this skips Docker's network set-up, which is most of a cold start.
		NetworkDisabled: true,
	}
	host := &container.HostConfig{
		AutoRemove:     true,
		Init:           new(false),
		RestartPolicy:  container.RestartPolicy{Name: container.RestartPolicyDisabled},
		LogConfig:      container.LogConfig{Type: "none"},
		NetworkMode:    "none",
		IpcMode:        container.IPCModePrivate,
		CgroupnsMode:   container.CgroupnsModePrivate,
		CapDrop:        []string{"ALL"},
		SecurityOpt:    []string{"no-new-privileges", "seccomp=" + s.denials},
		ReadonlyRootfs: true,
		ReadonlyPaths:  on.readOnlyPaths(),
		Mounts:         mounts,
		Tmpfs:          tmpfs,
		Sysctls: map[string]string{
			"kernel.shm_rmid_forced":              "1", // shared memory dies with its last user
			"net.ipv4.ip_unprivileged_port_start": "0", // the agent listens on 53, 80 and 443
		},
		Resources: container.Resources{
			Memory:     spec.Limits.MemoryBytes,
			MemorySwap: spec.Limits.MemoryBytes,
			// Not NanoCPUs, which Docker refuses when it exceeds the host's cores.
			CPUPeriod: cpuPeriod,
			CPUQuota:  int64(math.Round(spec.Limits.CPUs * cpuPeriod)),
			PidsLimit: new(spec.Limits.Pids + link.AgentThreads),
		},
	}
	return config, host
}

type etcFile struct{ name, content string }

// etcFiles replace the image's: it has no entry for our user, and with the
// network disabled Docker writes no hosts file.
func etcFiles(uid, gid uint32) []etcFile {
	return []etcFile{
		{"hosts", "127.0.0.1 localhost " + hostname + "\n::1 localhost ip6-localhost ip6-loopback\n"},
		{"resolv.conf", "nameserver 127.0.0.1\n"},
		{"passwd", fmt.Sprintf("root:x:0:0::/root:/bin/sh\n%s:x:%d:%d::%s:/bin/sh\nnobody:x:65534:65534::/nonexistent:/bin/false\n", containers.User, uid, gid, containers.Home)},
		{"group", fmt.Sprintf("root:x:0:\ntty:x:5:\n%s:x:%d:\nnogroup:x:65534:\n", containers.User, gid)},
	}
}
