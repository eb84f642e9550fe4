package attest

import (
	"cmp"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

func (c *checks) project(want *api.Project, seen link.Report) {
	if want == nil {
		return
	}
	var mounts []string
	for _, mount := range seen.Mounts {
		if policy.Within(api.ProjectDir, mount.Path) {
			mounts = append(mounts, containers.Access(mount.Path, mount.Writable))
		}
	}
	c.Same("project_mounts", containers.Access(api.ProjectDir, want.Writable), containers.List(mounts))
	if want.Writable {
		c.Same("seccomp_denies_setuid", "EPERM", seen.SetID)
	}

	store := storeOf(seen.RootLayer)
	overlaps := store != "" && (policy.Within(store, want.Path) || policy.Within(want.Path, store))
	c.Add("project_apart_from_images", "images outside "+want.Path, "images in "+cmp.Or(store, "a place that the root does not name"), !overlaps)
}

// storeOf returns the host's directory that holds a layer and the others. containerd
// tells no client where its own is, but gives each of its snapshotters a directory in it.
func storeOf(layer string) string {
	store, _, _ := strings.Cut(layer, "/io.containerd.snapshotter.")
	return store
}
