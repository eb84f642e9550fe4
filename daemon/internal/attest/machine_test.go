package attest

import (
	"slices"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
)

// soundMachine has root, debuggers and a disk.
func soundMachine(quota api.DiskQuota) (api.Policy, link.Report) {
	want, seen := sound()
	want.UID, want.Capabilities, want.Debug = 0, containers.RootCapabilities(), true
	want.Disk = &api.Disk{SizeBytes: 1 << 30, Quota: quota}
	seen.Status["Uid"] = "0 0 0 0"
	for _, set := range []string{"CapPrm", "CapEff", "CapBnd"} {
		seen.Status[set] = "00000000000000fb"
	}
	seen.Mounts[0].Writable = true
	seen.RootWrite, seen.Ptrace = "allowed", "ESRCH"
	seen.Userfaultfd = "EPERM"
	seen.Debug = link.Debug{Agent: link.AgentClosed}
	if quota == api.QuotaHard {
		seen.Quota = link.QuotaHolds
	} else {
		seen.RootLayer, seen.Fallocate = "/layer", "ENOTSUP"
	}
	return want, seen
}

func TestEachCheckOfAMachineFailsOnItsOwnFaultAlone(t *testing.T) {
	type fault = func(*link.Report)
	status := func(key, value string) fault {
		return func(a *link.Report) { a.Status[key] = value }
	}
	faults := map[string][]fault{
		"capabilities": {
			status("CapInh", "fb"), status("CapAmb", "80"), status("CapBnd", "1fb"), status("CapPrm", "800fb"), status("CapEff", "fa"),
		},
		"writable_root": {func(a *link.Report) { a.RootWrite = "EROFS" }},
		"writable_mounts": {func(a *link.Report) {
			a.Mounts = append(a.Mounts, link.Mount{Path: "/etc/hostname", Type: "ext4", Writable: true})
		}},
		"disk_quota":                 {func(a *link.Report) { a.Quota = "" }, func(a *link.Report) { a.Quota = "a file past the quota: ENOSPC" }},
		"disk_has_layer":             {func(a *link.Report) { a.RootLayer = "" }},
		"seccomp_denies_fallocate":   {func(a *link.Report) { a.Fallocate = "EBADF" }},
		"seccomp_denies_userfaultfd": {func(a *link.Report) { a.Userfaultfd = "EINVAL" }},
		"agent_closed_to_debuggers":  {func(a *link.Report) { a.Debug.Agent = "" }, func(a *link.Report) { a.Debug.Agent = "dumpable" }},
	}
	usual, tried := judge(sound()).Checks, map[string]bool{}
	for _, quota := range []api.DiskQuota{api.QuotaHard, api.QuotaPoliced} {
		attestation := judge(soundMachine(quota))
		if !attestation.Passed {
			t.Fatalf("with a %s quota: %v", quota, Failure(attestation))
		}
		for _, check := range attestation.Checks {
			tried[check.Name] = true
			if faults[check.Name] == nil && !slices.ContainsFunc(usual, func(other api.Check) bool { return other.Name == check.Name }) {
				t.Errorf("no fault is tried for %s", check.Name)
			}
			for i, apply := range faults[check.Name] {
				want, seen := soundMachine(quota)
				apply(&seen)
				if got := failed(judge(want, seen)); !slices.Equal(got, []string{check.Name}) {
					t.Errorf("with a %s quota, fault %d of %s failed %v", quota, i, check.Name, got)
				}
			}
		}
	}
	for name := range faults {
		if !tried[name] {
			t.Errorf("there is no check %s", name)
		}
	}
}

func TestAFreedomThatThePolicyLacksFails(t *testing.T) {
	for name, withdraw := range map[string]func(*api.Policy){
		"user":                  func(p *api.Policy) { p.UID = 7 },
		"capabilities":          func(p *api.Policy) { p.Capabilities = nil },
		"seccomp_denies_ptrace": func(p *api.Policy) { p.Debug = false },
		"read_only_root":        func(p *api.Policy) { p.Disk = nil },
	} {
		want, seen := soundMachine(api.QuotaHard)
		withdraw(&want)
		if got := failed(judge(want, seen)); !slices.Contains(got, name) {
			t.Errorf("failed %v, want %s", got, name)
		}
	}
}
