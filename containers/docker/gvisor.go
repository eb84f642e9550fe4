package docker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/moby/sys/mountinfo"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/cgroup"
	"github.com/sandboxd/sandboxd/containers/link"
)

// Under gVisor a container is two processes of the host. The sentry is its kernel, and Docker
// takes that for its first process. The gofer opens its files, and dials the link for it.
const (
	sentryName = "runsc-sandbox"
	goferName  = "runsc-gofer"
)

// forRuntime changes a container's configuration to suit its runtime.
func forRuntime(spec containers.Spec, config *container.Config) {
	if !containers.IsGVisor(spec.Runtime) {
		return
	}
	config.Entrypoint = append(config.Entrypoint, containers.AgentArguments(spec)...)
	// gVisor covers an empty /tmp with a tmpfs of no size. Docker makes a working directory, and the agent removes this one.
	if !slices.ContainsFunc(spec.Writable, func(place api.Tmpfs) bool { return place.Path == "/tmp" }) {
		config.WorkingDir = link.TmpFiller
	}
}

// checkProject refuses what gVisor cannot mount. It works in a user namespace, where nothing may uncover what a mount hides.
func checkProject(spec containers.Spec) error {
	if spec.Project == nil || !containers.IsGVisor(spec.Runtime) {
		return nil
	}
	mounts, _ := mountinfo.GetMounts(mountinfo.PrefixFilter(spec.Project.Path)) // in doubt, the start fails
	for _, mount := range mounts {
		if mount.Mountpoint != spec.Project.Path {
			return api.Errorf(api.CodeUnenforceable, "project: gVisor cannot take a directory with a mount beneath it, as at %s", mount.Mountpoint)
		}
	}
	return nil
}

// underGVisor is an instance whose agent sees nothing of the host, so that the host is asked instead.
type underGVisor struct {
	*instance
	sentry, gofer link.HostProcess
	goferPID      int
	// cpuBefore is the time that earlier sandboxes have used in this container.
	cpuBefore atomic.Int64
}

// finishStart returns the instance for a container's runtime. peer is the process at the link's other end.
func (e *Engine) finishStart(ctx context.Context, started *instance, peer int) (containers.Instance, error) {
	if !containers.IsGVisor(started.spec.Runtime) {
		started.exited = watchProcess(peer)
		return started, nil
	}
	// Before the witness looks, so that the number cannot have gone to another process since.
	exited := watchProcess(started.record.PID)
	seen, err := e.describeProcesses(ctx, started.record.PID, peer)
	if err != nil {
		_ = started.link.Close()
		return nil, err
	}
	g := &underGVisor{instance: started, sentry: seen[0], gofer: seen[1], goferPID: peer}
	if g.genuine() { // which also shows that the daemon and Docker number processes alike
		g.exited = exited
	}
	return g, nil
}

// describeProcesses asks the witness, since the daemon's unit hides other users' processes from it.
func (e *Engine) describeProcesses(ctx context.Context, pids ...int) ([]link.HostProcess, error) {
	witness, err := e.meterFor(ctx, &e.witness, "")
	if err != nil {
		return nil, err
	}
	seen, err := witness.Describe(ctx, pids)
	if err != nil {
		return nil, api.Errorf(api.CodeEngineUnavailable, "the sandbox's processes could not be looked at from the host: %s", containers.Reason(err))
	}
	return seen, nil
}

// summonWitness has it start beside a container that will need it. It stays until dismiss, and a little longer.
func (e *Engine) summonWitness(ctx context.Context, spec containers.Spec) (dismiss func()) {
	if !containers.IsGVisor(spec.Runtime) {
		return func() {}
	}
	e.witness.hold(spec.SandboxID)
	arrived := make(chan struct{})
	go func() {
		defer close(arrived)
		_, _ = e.meterFor(context.WithoutCancel(ctx), &e.witness, "") // a failure shows when it is needed
	}()
	return func() {
		<-arrived
		e.release(&e.witness, spec.SandboxID)
	}
}

// role names a process if it is one of gVisor's for this container.
func (g *underGVisor) role(process link.HostProcess) string {
	ours := slices.ContainsFunc(process.Argv, func(argument string) bool { return strings.HasSuffix(argument, g.id) })
	if !ours {
		return "another program"
	}
	return process.Argv[0]
}

func (g *underGVisor) genuine() bool {
	return g.role(g.sentry) == sentryName && g.role(g.gofer) == goferName && g.sentry.Cgroup == g.gofer.Cgroup
}

func (g *underGVisor) Checks(want api.Policy) []api.Check {
	c := containers.Checks(g.instance.Checks(want))
	const roles = "first process %s, link from %s"
	c.Add(containers.CheckGVisor, fmt.Sprintf(roles, sentryName, goferName), fmt.Sprintf(roles, g.role(g.sentry), g.role(g.gofer)), g.genuine())
	c.Same("gvisor_filtered_on_host", true, isFiltered(g.sentry) && isFiltered(g.gofer))
	c.Same("gvisor_wrong_arguments", "none", containers.List(wrongArguments(g.sentry.Argv)))
	return c
}

// isFiltered says whether the host's kernel holds a process to a syscall filter.
func isFiltered(process link.HostProcess) bool {
	return strings.Contains(process.Status, "\nSeccomp:\t2\n")
}

// FromHost is part of [containers.Outside].
func (g *underGVisor) FromHost(report link.Report) link.Report {
	cgroup.Of(g.sentry.Cgroup).ReportLimits(&report)
	report.RootLayer = g.gofer.RootLayer
	return report
}

func (g *underGVisor) usageOnHost() (api.SandboxUsage, error) {
	gauges := cgroup.Of(g.sentry.Cgroup).Open()
	defer gauges.Close()
	usage := gauges.Usage()
	if usage.CPUSeconds < 0 || usage.MemoryBytes < 0 {
		return usage, errors.New("the container's cgroup cannot be read")
	}
	return usage, nil
}

// Usage counts what gVisor itself takes too. Only the agent knows the pids, and which limits were hit.
func (g *underGVisor) Usage(ctx context.Context) (link.Usage, error) {
	usage, err := g.link.Usage(ctx)
	if err != nil {
		return usage, err
	}
	onHost, err := g.usageOnHost()
	usage.CPUSeconds, usage.MemoryBytes = onHost.CPUSeconds-time.Duration(g.cpuBefore.Load()).Seconds(), onHost.MemoryBytes
	return usage, err
}

// RestartUsage is part of [containers.Outside].
func (g *underGVisor) RestartUsage() {
	used, _ := g.cpuTime() // a cgroup that cannot be read fails Usage too
	g.cpuBefore.Store(int64(used))
}

func (g *underGVisor) cpuTime() (time.Duration, error) {
	usage, err := g.usageOnHost()
	return time.Duration(usage.CPUSeconds * float64(time.Second)), err
}

// OpenDisk is part of [containers.OnDisk].
func (g *underGVisor) OpenDisk(ctx context.Context, _ link.Report) (containers.Disk, error) {
	d := disk{instance: g.instance, meter: &g.engine.gvisorMeter, metered: g.onHost(), cpu: g.cpuTime}
	return d.open(ctx, g.gofer.RootLayer)
}

// onHost names the gofer, whose root is the container's. Either process may hold a deleted file.
func (g *underGVisor) onHost() link.Metered {
	return link.Metered{PID: g.goferPID, Holders: []int{g.record.PID, g.goferPID}}
}

// forGVisorDisks takes AppArmor off a meter. Docker's profile lets it look only into processes that have the same, and gVisor's have none.
func forGVisorDisks(_ *container.Config, host *container.HostConfig) {
	host.SecurityOpt = append(host.SecurityOpt, "apparmor=unconfined")
}

// asWitness leaves a meter only what any user of the host may see.
func asWitness(config *container.Config, host *container.HostConfig) {
	config.User = fmt.Sprintf("%d:%[1]d", containers.UID)
	host.CapAdd = nil
	host.CgroupnsMode = container.CgroupnsModeHost
}

// usualRemoval is how long a removal goes on before anyone asks why.
const usualRemoval = 250 * time.Millisecond

// killIfPausedUnderGVisor hastens a removal that is under way. runsc signals no paused container,
// and Docker waits 10 s before it kills the process itself. That still happens if a call here fails.
func killIfPausedUnderGVisor(ctx context.Context, docker *connection, name string) {
	inspected, err := docker.ContainerInspect(ctx, name)
	if err != nil || inspected.State == nil || inspected.HostConfig == nil {
		return
	}
	if containers.IsGVisor(inspected.HostConfig.Runtime) && inspected.State.Paused {
		_ = docker.ContainerUnpause(ctx, name)
		_ = docker.ContainerKill(ctx, name, "KILL")
	}
}

// wasPausedUnderGVisor says whether a removal that failed is worth trying again at once. runsc
// signals no paused container, so Docker kills its process, and may then trip over the corpse.
func wasPausedUnderGVisor(ctx context.Context, docker *connection, name string) bool {
	inspected, err := docker.ContainerInspect(ctx, name)
	if err != nil || inspected.State == nil || inspected.HostConfig == nil {
		return errdefs.IsNotFound(err)
	}
	return containers.IsGVisor(inspected.HostConfig.Runtime) && (inspected.State.Paused || inspected.State.Status == container.StateRemoving)
}
