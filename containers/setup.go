package containers

import (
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
