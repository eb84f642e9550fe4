package attest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

// engine stands for an engine's own checks.
type engine []api.Check

func (e engine) Checks(api.Policy) []api.Check { return e }

func judge(want api.Policy, seen link.Report) api.Attestation {
	return Attest(want, seen, engine{{Name: "own", Passed: true}})
}

func sound() (api.Policy, link.Report) {
	const none = "0000000000000000"
	return api.Policy{
			ImageID: "image", UID: 7, GID: 8, Seccomp: "digest", Limits: api.Limits{MemoryBytes: 100_000_000, CPUs: 0.5, Pids: 64},
			Writable: []api.Tmpfs{{Path: "/workspace", SizeBytes: 1_000_000}, {Path: "/var/run/x", SizeBytes: 1 << 20}},
		}, link.Report{
			// The kernel rounds the memory limit down to a page, and a tmpfs up.
			Status: map[string]string{
				"Uid": "7 7 7 7", "Gid": "8 8 8 8", "Groups": "8", "NoNewPrivs": "1", "Seccomp": "2",
				"CapInh": none, "CapPrm": none, "CapEff": none, "CapBnd": none, "CapAmb": none,
			},
			Mounts: []link.Mount{
				{Path: "/", Type: "overlay"},
				{Path: "/workspace", Type: "tmpfs", Writable: true, SizeBytes: 1_003_520},
				{Path: "/run/x", Type: "tmpfs", Writable: true, SizeBytes: 1 << 20},
				{Path: "/proc", Type: "proc", Writable: true},
				{Path: "/proc/keys", Type: "tmpfs", Writable: true},
				{Path: "/dev/null", Type: "devtmpfs", Writable: true},
			},
			Devices: append(link.UsualDevices(), link.Device{Path: "/proc/keys", Major: 1, Minor: 3}),
			Filter: link.Filter{Answers: map[string][]string{
				link.ProbeUnlisted: {"EPERM"}, link.ProbeSocket: {"EPERM"}, link.ProbeOnAgent: {"EPERM"},
			}},
			RealPaths:   map[string]string{"/var/run/x": "/run/x"},
			MemoryBytes: 99_999_744, CPUs: 0.5, Pids: 64 + link.AgentThreads, Interfaces: []string{"lo"}, RootWrite: "EROFS", Ptrace: "EPERM",
		}
}

func failed(attestation api.Attestation) (names []string) {
	for _, check := range attestation.Checks {
		if !check.Passed {
			names = append(names, check.Name)
		}
	}
	return names
}

func TestSoundSandboxPassesAndNoEvidenceFails(t *testing.T) {
	want, evidence := sound()
	if attestation := judge(want, evidence); !attestation.Passed || Failure(attestation) != nil {
		t.Errorf("a sound sandbox gave %v", Failure(attestation))
	}
	for name, attestation := range map[string]api.Attestation{
		"no report":                judge(want, link.Report{}),
		"no check of the engine's": Attest(want, evidence, engine{}),
		"one that failed":          Attest(want, evidence, engine{{Name: "own"}}),
	} {
		if attestation.Passed || Failure(attestation) == nil {
			t.Errorf("passed with %s", name)
		}
	}
}

func TestEachCheckFailsOnItsOwnFaultAlone(t *testing.T) {
	type fault = func(*link.Report)
	status := func(key, value string) fault {
		return func(a *link.Report) { a.Status[key] = value }
	}
	mount := func(path, kind string) fault {
		return func(a *link.Report) { a.Mounts = append(a.Mounts, link.Mount{Path: path, Type: kind, Writable: true}) }
	}
	device := func(added link.Device) fault {
		return func(a *link.Report) { a.Devices = append(a.Devices, added) }
	}
	faults := map[string][]fault{
		"user":                  {status("Uid", "7 7 0 7")},
		"group":                 {status("Gid", "8 0 8 8")},
		"other_groups":          {status("Groups", "0 8")},
		"capabilities":          {status("CapInh", "1"), status("CapPrm", "1"), status("CapEff", "1"), status("CapBnd", "a80425fb"), status("CapAmb", "")},
		"no_new_privileges":     {status("NoNewPrivs", "0")},
		"seccomp_mode":          {status("Seccomp", "0")},
		"seccomp_denies_ptrace": {func(a *link.Report) { a.Ptrace = "ESRCH" }},
		"read_only_root":        {func(a *link.Report) { a.RootWrite = "EACCES" }},
		"memory_limit":          {func(a *link.Report) { a.MemoryBytes = -1 }, func(a *link.Report) { a.MemoryBytes += 4096 }},
		"swap_limit":            {func(a *link.Report) { a.SwapBytes = -1 }, func(a *link.Report) { a.SwapBytes = 4096 }},
		"cpu_limit":             {func(a *link.Report) { a.CPUs = -1 }, func(a *link.Report) { a.CPUs = 0.52 }},
		"pids_limit":            {func(a *link.Report) { a.Pids++ }},
		"network_interfaces":    {func(a *link.Report) { a.Interfaces = []string{"lo", "eth0"} }},
		"network_routes":        {func(a *link.Report) { a.Routes = []string{"eth0"} }},
		"seccomp_list": {
			func(a *link.Report) { a.Filter.Answers[link.ProbeUnlisted] = []string{"EBADF"} },
			func(a *link.Report) { a.Filter.Answers[link.ProbeSocket] = []string{"EPERM", "EINVAL"} },
			func(a *link.Report) { delete(a.Filter.Answers, link.ProbeOnAgent) },
			func(a *link.Report) { a.Filter.Failure = "permission denied" },
		},
		"devices": {
			device(link.Device{Path: "/dev/nvidia0", Major: 195}), device(link.Device{Path: "/opt/disk", Block: true, Major: 8}),
			device(link.Device{Path: "/proc/kcore", Major: 1, Minor: 1}),
			func(a *link.Report) { a.Devices[0].Minor = 1 },
			func(a *link.Report) { a.Devices[0].Block = true },
		},
		"writable_mounts": {
			mount("/sys/fs/cgroup", "cgroup2"), mount("/sys/fs/cgroup/memory", "cgroup"), mount("/dev/other", "devtmpfs"),
			mount("/data", "ext4"), mount("/proc/x", "ext4"), mount("/dev", "ext4"), mount("/sys", "sysfs"), mount("/workspace", "ext4"),
			func(a *link.Report) { a.Mounts[0].Writable = true },
			func(a *link.Report) { a.Mounts[1].Writable = false },
			func(a *link.Report) { a.Mounts[1].SizeBytes *= 2 },
		},
	}
	for _, check := range judge(sound()).Checks {
		if faults[check.Name] == nil && check.Name != "landlock" && check.Name != "own" {
			t.Errorf("no fault is tried for %s", check.Name)
		}
	}
	for name, kinds := range faults {
		for i, apply := range kinds {
			want, evidence := sound()
			apply(&evidence)
			attestation := judge(want, evidence)
			err := Failure(attestation)
			if attestation.Passed || !slices.Equal(failed(attestation), []string{name}) ||
				api.CodeOf(err) != api.CodeAttestationFailed || !strings.Contains(fmt.Sprint(err), name+" (expected") {
				t.Errorf("fault %d of %s gave %v", i, name, err)
			}
		}
	}
}

func TestLandlockModeDecidesWhatAGapMeans(t *testing.T) {
	for _, c := range []struct {
		seen          link.Landlock
		listed        string
		hard, lenient bool
		observed      string
	}{
		{link.Landlock{ABI: 6, Probe: "EACCES"}, "/usr", true, true, "enforced (ABI 6)"},
		{link.Landlock{ABI: 6, Probe: "allowed"}, "/", true, true, "enforced (ABI 6)"},
		{link.Landlock{ABI: 2, Probe: "EACCES"}, "/usr", true, true, "not enforced: truncation"},
		{link.Landlock{}, "/usr", false, true, "not enforced: everything, since the kernel has no Landlock"},
		{link.Landlock{ABI: 6, Probe: "EACCES", Missing: []string{"/opt"}}, "/opt", false, true, "not enforced: rules for the missing paths /opt"},
		{link.Landlock{ABI: 6, Probe: "allowed"}, "/usr", false, false, "not enforced: everything: an unlisted path"},
		{link.Landlock{ABI: 6, Failure: "no ruleset"}, "/", false, false, "not enforced: everything: no ruleset"},
	} {
		for mode, passes := range map[api.LandlockMode]bool{api.LandlockRequired: c.hard, api.LandlockBestEffort: c.lenient} {
			want, evidence := sound()
			want.Filesystem, evidence.Landlock = &api.Filesystem{ReadOnly: []string{c.listed}, Landlock: mode}, c.seen
			attestation := judge(want, evidence)
			check := attestation.Checks[slices.IndexFunc(attestation.Checks, func(check api.Check) bool { return check.Name == "landlock" })]
			if attestation.Passed != passes || !strings.HasPrefix(check.Observed, c.observed) {
				t.Errorf("%s on %+v gave %+v, want passed = %v and %q", mode, c.seen, check, passes, c.observed)
			}
		}
	}
}
