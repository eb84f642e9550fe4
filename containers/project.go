package containers

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/client"

	"github.com/sandboxd/sandboxd/api"
)

// projectMount leaves out what is mounted beneath the project, which read-only would not cover.
func projectMount(project api.Project) mount.Mount {
	return mount.Mount{
		Type: mount.TypeBind, Source: project.Path, Target: api.ProjectDir, ReadOnly: !project.Writable,
		BindOptions: &mount.BindOptions{NonRecursive: true, Propagation: mount.PropagationRPrivate},
	}
}

// SeccompFor returns the digest of the syscall policy that goes with a project, which may be nil.
func (e *Engine) SeccompFor(project *api.Project) string {
	if project != nil && project.Writable {
		return e.writerDigest
	}
	return e.seccompDigest
}

// DockerSocket returns the path of the engine's socket, or of the usual one if it has none.
func DockerSocket() string {
	path, local := strings.CutPrefix(cmp.Or(os.Getenv(client.EnvOverrideHost), client.DefaultDockerHost), "unix://")
	if !local {
		return strings.TrimPrefix(client.DefaultDockerHost, "unix://")
	}
	return path
}

// etcDir holds the container's files for /etc. A user other than the usual one
// needs a set of its own, which goes when the link's directory does.
func (s site) etcDir(spec Spec) (dir string, own bool) {
	if spec.UID == UID && spec.GID == UID {
		return filepath.Join(s.dir, "etc"), false
	}
	return s.linkDir(spec.SandboxID), true
}
