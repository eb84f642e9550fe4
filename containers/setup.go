package containers

import (
	"fmt"
	"slices"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/seccomp"
)

// RootCapabilities are all that root has in a sandbox: enough to own files, install packages and change users.
func RootCapabilities() []string {
	return []string{"CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID"}
}

// SyscallList returns the list that a policy's other fields call for.
func SyscallList(policy api.Policy) seccomp.List {
	return seccomp.ListFor(seccomp.Variant{
		WritesToHost: policy.Project != nil && policy.Project.Writable,
		Root:         policy.UID == 0,
		Debug:        policy.Debug,
		Policed:      policy.Disk != nil && policy.Disk.Quota == api.QuotaPoliced,
		GVisor:       IsGVisor(policy.Runtime),
		Networked:    InPod(policy),
	})
}

// NewSetup returns the part of a policy that a container's agent applies, whatever the engine.
func NewSetup(policy api.Policy, image Image) link.Setup {
	setup := link.Setup{Filter: SyscallList(policy).Program, Filesystem: policy.Filesystem, Writable: policy.Writable, Debug: policy.Debug}
	setup.Reuse = policy.Reuse == api.ReuseOwner
	if policy.Disk == nil {
		return setup
	}
	root := policy.UID == 0
	sameUser := image.SavedBy != "" && root == (image.SavedBy == api.UserRoot)
	setup.Disk = &link.Disk{Root: root, Readied: sameUser, Guest: policy.Account == link.Guest, Workdir: image.WorkingDir}
	if policy.Disk.Quota == api.QuotaHard {
		setup.Disk.HardBytes = policy.Disk.SizeBytes + image.SizeBytes
	}
	return setup
}

// AgentEnv returns the variables that a container has whatever its image says.
func AgentEnv() []string {
	// The first two keep the agent small. A second processor would cost 0.7 MiB, and wake a thread for each step of a command.
	return []string{"GOMAXPROCS=1", "GOGC=25", "GOMEMLIMIT=off", "GODEBUG=", "GOTRACEBACK=none", NoGPUs}
}

// NoGPUs keeps NVIDIA's runtime from adding the devices that an image asks for.
const NoGPUs = "NVIDIA_VISIBLE_DEVICES=void"

// StartingUser is who the agent starts as. Only root can ready a disk.
func StartingUser(disk *api.Disk, uid, gid uint32) (uint32, uint32) {
	if disk != nil {
		return 0, 0
	}
	return uid, gid
}

// StartingCapabilities are what the agent starts with. One that becomes another user needs one more, to give up the rest for good.
func StartingCapabilities(disk *api.Disk, uid uint32) []string {
	if disk == nil {
		return nil
	}
	capabilities := RootCapabilities()
	if uid != 0 {
		capabilities = append(capabilities, "SETPCAP")
	}
	slices.Sort(capabilities)
	return capabilities
}

// AgentArguments tell an agent under gVisor the limits that it cannot see.
func AgentArguments(spec Spec) []string {
	if !IsGVisor(spec.Runtime) {
		return nil
	}
	return []string{"gvisor", fmt.Sprint(spec.Limits.MemoryBytes), fmt.Sprint(spec.Limits.Pids)}
}
