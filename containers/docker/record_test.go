package docker

import (
	"slices"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

func sound() (api.Policy, record) {
	project := api.Project{Path: "/srv/p", Writable: true}
	want := api.Policy{ImageID: "image", UID: 7, GID: 8, Seccomp: "digest", Limits: api.Limits{MemoryBytes: 100_000_000, CPUs: 0.5, Pids: 64}, Project: new(project)}
	return want, record{
		ImageID: "image", User: "7:8", ReadOnlyRoot: true, CapDrop: []string{"ALL"}, NoNewPrivileges: true, Seccomp: "denials",
		NetworkMode: "none", NetworkDisabled: true, MemoryBytes: 100_000_000, CPUs: 0.5, Pids: 64 + link.AgentThreads, Project: new(project),
	}
}

func failedChecks(want api.Policy, found record) (names []string) {
	for _, check := range found.checks(want, "denials") {
		if !check.Passed {
			names = append(names, check.Name)
		}
	}
	return names
}

func TestEachCheckOfDockersRecordFailsOnItsOwnFaultAlone(t *testing.T) {
	faults := map[string][]func(*record){
		"docker_image":             {func(r *record) { r.ImageID = "other" }},
		"docker_user":              {func(r *record) { r.User = "7" }},
		"docker_read_only_root":    {func(r *record) { r.ReadOnlyRoot = false }},
		"docker_capabilities":      {func(r *record) { r.CapDrop = nil }, func(r *record) { r.CapAdd = []string{"CHOWN"} }},
		"docker_no_new_privileges": {func(r *record) { r.NoNewPrivileges = false }},
		"docker_seccomp":           {func(r *record) { r.Seccomp = "" }},
		"docker_network_mode":      {func(r *record) { r.NetworkMode = "host" }},
		"docker_network_disabled":  {func(r *record) { r.NetworkDisabled = false }},
		"docker_memory":            {func(r *record) { r.MemoryBytes = 0 }},
		"docker_swap":              {func(r *record) { r.SwapBytes = 1 }},
		"docker_cpus":              {func(r *record) { r.CPUs = 0 }},
		"docker_pids":              {func(r *record) { r.Pids = 0 }},
		"docker_host_access":       {func(r *record) { r.Extras = []string{"privileged"} }},
		"docker_project": {
			func(r *record) { r.Project.Path = "/srv" }, func(r *record) { r.Project.Writable = false }, func(r *record) { r.Project = nil },
		},
	}
	want, found := sound()
	for _, check := range found.checks(want, "denials") {
		if !check.Passed || faults[check.Name] == nil {
			t.Errorf("%+v must pass on a sound record, and have a fault tried", check)
		}
	}
	for name, kinds := range faults {
		for i, apply := range kinds {
			want, found := sound()
			apply(&found)
			if got := failedChecks(want, found); !slices.Equal(got, []string{name}) {
				t.Errorf("fault %d of %s failed %v", i, name, got)
			}
		}
	}
}

func TestAProjectThatWasNotAskedForIsAWayIntoTheHost(t *testing.T) {
	want, found := sound()
	want.Project = nil

	if got := failedChecks(want, found); !slices.Equal(got, []string{"docker_host_access"}) {
		t.Errorf("failed %v", got)
	}
}
