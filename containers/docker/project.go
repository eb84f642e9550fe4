package docker

import (
	"path/filepath"

	"github.com/docker/docker/api/types/mount"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
)

// projectMount leaves out what is mounted beneath the project, which read-only would not cover.
func projectMount(project api.Project) mount.Mount {
	return mount.Mount{
		Type: mount.TypeBind, Source: project.Path, Target: api.ProjectDir, ReadOnly: !project.Writable,
		BindOptions: &mount.BindOptions{NonRecursive: true, Propagation: mount.PropagationRPrivate},
	}
}

// etcDir holds the container's files for /etc. A user other than the usual one, or with
// another name, needs a set of its own, which goes when the link's directory does.
func (s site) etcDir(spec containers.Spec) (dir string, own bool) {
	if spec.UID == containers.UID && spec.GID == containers.UID && !spec.Guest {
		return filepath.Join(s.dir, "etc"), false
	}
	return s.linkDir(spec.SandboxID), true
}
