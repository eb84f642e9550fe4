package config

import (
	"regexp"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/document"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

var runtimeName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._-]{0,127}$`)

func (p profile) resolveRuntime(out *policy.Profile, at document.Place) {
	out.Runtime = p.Runtime
	if p.Runtime != "" && !runtimeName.MatchString(p.Runtime) {
		at.At("runtime").Fail("must be the name that the engine has for a runtime, such as runsc, and not its path")
	}
	if !containers.IsGVisor(p.Runtime) || out.Filesystem == nil {
		return
	}
	if out.Filesystem.Landlock == api.LandlockRequired {
		at.At("filesystem").Fail("gVisor has no Landlock, so it cannot enforce these rules; take them out, or take out runtime")
		return
	}
	at.At("filesystem").Warn("has no effect under gVisor, which has no Landlock")
}
