package containers

import (
	"context"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

// IsGVisor says whether a runtime's name promises gVisor, as runsc, runsc-kvm and gvisor do. Attestation holds it to that.
func IsGVisor(runtime string) bool {
	name := strings.ToLower(runtime)
	return strings.Contains(name, "runsc") || strings.Contains(name, "gvisor")
}

// The checks that an [Instance] must give for a policy that names a runtime, and for one that names gVisor.
const (
	CheckRuntime = "runtime"
	CheckGVisor  = "gvisor_on_host"
)

// Runtimes is an [Engine] that can start a container under the runtime that its [Spec] names.
type Runtimes interface {
	// CheckRuntime says whether sandboxes could start under one, and if not what to do. Its name is left empty.
	CheckRuntime(ctx context.Context, runtime string) api.HealthCheck
}

// Outside is an [Instance] whose agent cannot see all of its confinement.
type Outside interface {
	// FromHost returns the report with what the host shows of the limits and of the root's layer.
	FromHost(report link.Report) link.Report
	// RestartUsage is for after a scrub. From then on, Usage leaves out the CPU time that has been used so far.
	RestartUsage()
}

// What the host gives gVisor beyond a policy's limits, which the agent keeps. Passing one of the host's ends the whole sandbox.
const (
	// gvisorBytes holds gVisor itself, and what a process takes between two looks of the agent's.
	gvisorBytes = 128 << 20
	// gVisor runs a process on several threads of the host, and has some of its own.
	gvisorThreadsPerPid = 16
	gvisorThreads       = 256
)

// HostLimits returns the limits of a container's cgroup.
func HostLimits(runtime string, limits api.Limits) api.Limits {
	limits.Pids += link.AgentThreads
	if IsGVisor(runtime) {
		limits.MemoryBytes += gvisorBytes
		limits.Pids = limits.Pids*gvisorThreadsPerPid + gvisorThreads
	}
	return limits
}
