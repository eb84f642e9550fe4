package attest

import (
	"slices"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

func inContainerd(root string) func(*api.Policy, *link.Report) {
	return func(_ *api.Policy, e *link.Report) {
		e.RootLayer = root + "/io.containerd.snapshotter.v1.overlayfs/snapshots/7/fs"
	}
}

func TestAProjectMustBeMountedJustAsItsPolicySays(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*api.Policy, *link.Report)
		failed []string
	}{
		"sound":                    {func(*api.Policy, *link.Report) {}, nil},
		"not read-only":            {func(p *api.Policy, _ *link.Report) { p.Project.Writable = false }, []string{"project_mounts"}},
		"not asked for":            {func(p *api.Policy, _ *link.Report) { p.Project = nil }, []string{"writable_mounts"}},
		"setuid allowed":           {func(_ *api.Policy, e *link.Report) { e.SetID = "EBADF" }, []string{"seccomp_denies_setuid"}},
		"beside containerd's data": {inContainerd("/srv/p2"), nil},
		"in containerd's data":     {inContainerd("/srv"), []string{"project_apart_from_images"}},
		"around containerd's data": {inContainerd("/srv/p/images"), []string{"project_apart_from_images"}},
		"a submount": {func(_ *api.Policy, e *link.Report) {
			e.Mounts = append(e.Mounts, link.Mount{Path: "/project/sub", Type: "ext4"})
		}, []string{"project_mounts"}},
	} {
		want, evidence := sound()
		want.Project = &api.Project{Path: "/srv/p", Writable: true}
		evidence.Mounts = append(evidence.Mounts, link.Mount{Path: "/project", Type: "ext4", Writable: true})
		evidence.SetID = "EPERM"
		test.change(&want, &evidence)

		if got := failed(judge(want, evidence)); !slices.Equal(got, test.failed) {
			t.Errorf("%s: failed %v, want %v", name, got, test.failed)
		}
	}
}
