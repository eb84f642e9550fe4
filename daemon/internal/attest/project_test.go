package attest

import (
	"slices"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

func TestAProjectMustBeMountedJustAsItsPolicySays(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*api.Policy, *Evidence)
		failed []string
	}{
		"sound":             {func(*api.Policy, *Evidence) {}, nil},
		"another directory": {func(_ *api.Policy, e *Evidence) { e.Docker.Project.Path = "/srv" }, []string{"docker_project"}},
		"not read-only":     {func(p *api.Policy, _ *Evidence) { p.Project.Writable = false }, []string{"project_mounts", "docker_project"}},
		"not asked for":     {func(p *api.Policy, _ *Evidence) { p.Project = nil }, []string{"writable_mounts", "docker_host_access"}},
		"setuid allowed":    {func(_ *api.Policy, e *Evidence) { e.Agent.SetID = "EBADF" }, []string{"seccomp_denies_setuid"}},
		"a submount": {func(_ *api.Policy, e *Evidence) {
			e.Agent.Mounts = append(e.Agent.Mounts, link.Mount{Path: "/project/sub", Type: "ext4"})
		}, []string{"project_mounts"}},
	} {
		want, evidence := sound()
		want.Project, evidence.Docker.Project = &api.Project{Path: "/srv/p", Writable: true}, &api.Project{Path: "/srv/p", Writable: true}
		evidence.Agent.Mounts = append(evidence.Agent.Mounts, link.Mount{Path: "/project", Type: "ext4", Writable: true})
		evidence.Agent.SetID = "EPERM"
		test.change(&want, &evidence)

		if got := failed(Attest(want, evidence)); !slices.Equal(got, test.failed) {
			t.Errorf("%s: failed %v, want %v", name, got, test.failed)
		}
	}
}
