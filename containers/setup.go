package containers

import (
	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/seccomp"
)

// NewSetup returns the part of a policy that a container's agent applies, whatever the engine.
func NewSetup(policy api.Policy) link.Setup {
	return link.Setup{Filter: seccomp.Program(policy.Seccomp), Filesystem: policy.Filesystem, Writable: policy.Writable}
}
