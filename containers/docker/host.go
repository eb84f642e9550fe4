package docker

import (
	"context"
	"fmt"
	"runtime"
	"strings"

	"github.com/docker/docker/api/types/system"
	"github.com/docker/docker/client"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
)

// host is what Docker says of itself and its machine.
type host struct {
	api.Host
	dataRoot string
	// driver is the storage driver, or the snapshotter.
	driver string
	// storage lists where it and its containerd keep things, as far as Docker tells.
	storage []string
	// remapped says that containers get a user namespace, and selinux that they get a label.
	remapped, selinux bool
	// untested names parts of the set-up that sandboxd has not been tested with.
	untested []string
	runtimes map[string]system.RuntimeWithStatus
	// plainRuntime is for our own containers, which must see the host. It is empty if the default will do.
	plainRuntime string
}

func newHost(docker *client.Client, info system.Info) host {
	h := host{dataRoot: info.DockerRootDir, driver: info.Driver, Host: api.Host{
		DockerVersion: info.ServerVersion, APIVersion: docker.ClientVersion(), CgroupVersion: info.CgroupVersion, CPUs: info.NCPU,
		MemoryLimit: info.MemoryLimit, SwapLimit: info.SwapLimit, CPULimit: info.CPUCfsQuota && info.CPUCfsPeriod, PidsLimit: info.PidsLimit,
	}}
	untested := func(found bool, name string) {
		if found {
			h.untested = append(h.untested, name)
		}
	}
	for _, option := range info.SecurityOptions {
		name, _, _ := strings.Cut(strings.TrimPrefix(option, "name="), ",")
		h.Seccomp = h.Seccomp || name == "seccomp"
		h.AppArmor = h.AppArmor || name == "apparmor"
		h.selinux = h.selinux || name == "selinux"
		h.remapped = h.remapped || name == "userns"
		untested(name == "rootless", "rootless Docker")
	}
	h.runtimes = info.Runtimes
	if containers.IsGVisor(info.DefaultRuntime) {
		h.plainRuntime = "runc"
	}
	h.UserNamespaces = h.remapped
	h.DiskQuota = diskQuotaOf(info)
	h.storage = storageOf(info, h.remapped)
	untested(h.selinux, "SELinux")
	untested(info.DefaultRuntime != "runc", "the runtime "+info.DefaultRuntime)
	untested(strings.Contains(info.OperatingSystem, "Docker Desktop"), "Docker Desktop")
	untested(!strings.HasPrefix(docker.DaemonHost(), "unix://"), "a Docker that is not on a local socket")
	untested(runtime.GOARCH != "amd64", "the architecture "+runtime.GOARCH)
	return h
}

func (h host) missingControllers() []string {
	var missing []string
	need := func(met bool, name string) {
		if !met {
			missing = append(missing, name)
		}
	}
	need(h.MemoryLimit, "the memory controller")
	need(h.SwapLimit, "swap accounting")
	need(h.CPULimit, "the cpu controller")
	need(h.PidsLimit, "the pids controller")
	return missing
}

// missing lists what a sandbox needs and the host cannot enforce.
func (h host) missing() []string {
	missing := h.missingControllers()
	if !h.Seccomp {
		missing = append(missing, "seccomp")
	}
	return missing
}

// Health asks Docker afresh, and so notices an engine that was swapped for another.
func (e *Engine) Health(ctx context.Context) containers.Health {
	var findings containers.Findings
	docker, err := e.connectAfresh(ctx)
	if err != nil {
		findings.Fail("docker", containers.Reason(err), "install and start Docker 20.10 or later, and put the daemon's user in the docker group")
		return containers.Health{Checks: findings}
	}
	h := docker.host
	findings.Pass("docker", fmt.Sprintf("Docker %s, API %s", h.DockerVersion, h.APIVersion))
	if missing := h.missingControllers(); len(missing) > 0 {
		findings.Fail("cgroups", "the host lacks "+strings.Join(missing, " and "),
			"boot with cgroup_enable=memory swapaccount=1; for rootless Docker, delegate the controllers to its user")
	} else {
		findings.Pass("cgroups", "v"+h.CgroupVersion+", with limits on memory, swap, CPU and pids")
	}
	if h.Seccomp {
		findings.Pass("seccomp", "Docker applies syscall filters")
	} else {
		findings.Fail("seccomp", "Docker does not offer seccomp", "use a kernel and a Docker that were built with seccomp")
	}
	if len(h.untested) > 0 {
		fix := "attestation still checks every sandbox; if the trial fails, use a local, rootful Docker with runc"
		if h.selinux {
			fix += ". " + selinuxAdvice
		}
		findings.Warn("setup", "sandboxd has not been tested with "+strings.Join(h.untested, ", nor with "), fix)
	}
	return containers.Health{Reachable: true, Host: h.Host, Checks: findings}
}
