package attest

import (
	"slices"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
)

var fromHost = engine{{Name: containers.CheckRuntime, Passed: true}, {Name: containers.CheckGVisor, Passed: true}}

func soundUnderGVisor() (api.Policy, link.Report) {
	want, seen := sound()
	want.Runtime = "runsc"
	for _, hidden := range []string{"NoNewPrivs", "Seccomp", "CapAmb"} {
		delete(seen.Status, hidden)
	}
	seen.MemoryBytes += 128 << 20
	seen.Pids = 1600
	seen.Inside = link.Inside{NoNewPrivileges: 1, SeccompMode: 2, Pids: 84, ForkPastLimit: "EAGAIN"}
	seen.Filter.Answers[link.ProbeLimits] = []string{"EPERM"}
	seen.Devices = append(seen.Devices, link.Device{Path: "/dev/fuse", Major: 10, Minor: 229})
	seen.Mounts = append(seen.Mounts, link.Mount{Path: "/sys/fs/cgroup/pids", Type: "cgroup", Writable: true})
	return want, seen
}

func TestEachFlawUnderGVisorFailsItsOwnCheck(t *testing.T) {
	for name, spoil := range map[string]func(*api.Policy, *link.Report){
		"":                           func(*api.Policy, *link.Report) {},
		"no_new_privileges_by_prctl": func(_ *api.Policy, r *link.Report) { r.Inside.NoNewPrivileges = 0 },
		"seccomp_mode_by_prctl":      func(_ *api.Policy, r *link.Report) { r.Inside.SeccompMode = 0 },
		"pids_limit_inside":          func(_ *api.Policy, r *link.Report) { r.Inside.Pids++ },
		"fork_past_pids_limit":       func(_ *api.Policy, r *link.Report) { r.Inside.ForkPastLimit = "allowed" },
		"memory_limit_on_host":       func(_ *api.Policy, r *link.Report) { r.MemoryBytes = -1 },
		"seccomp_list":               func(_ *api.Policy, r *link.Report) { delete(r.Filter.Answers, link.ProbeLimits) },
		"devices":                    func(_ *api.Policy, r *link.Report) { r.Devices = append(r.Devices, link.Device{Path: "/dev/nvidia0"}) },
		"agent_closed_to_debuggers":  func(p *api.Policy, _ *link.Report) { p.Debug = true },
		"gvisor_overlays": func(p *api.Policy, r *link.Report) {
			p.Disk = &api.Disk{Quota: api.QuotaHard}
			r.RootWrite, r.Quota = "allowed", link.QuotaHolds
		},
	} {
		want, seen := soundUnderGVisor()
		spoil(&want, &seen)
		if got := failed(Attest(want, seen, fromHost)); containers.List(got) != containers.List([]string{name}) {
			t.Errorf("the checks %v failed, want only %q", got, name)
		}
	}
}

func TestAnEngineThatIgnoresTheRuntimeFails(t *testing.T) {
	want, seen := soundUnderGVisor()
	if got := failed(judge(want, seen)); !slices.Equal(got, []string{containers.CheckRuntime, containers.CheckGVisor}) {
		t.Errorf("under gVisor the checks %v failed", got)
	}
	want, seen = sound()
	want.Runtime = "crun"
	if got := failed(judge(want, seen)); !slices.Equal(got, []string{containers.CheckRuntime}) {
		t.Errorf("under another runtime the checks %v failed", got)
	}
}
