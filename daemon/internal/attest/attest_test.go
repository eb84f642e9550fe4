package attest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
)

func sound() (api.Policy, Evidence) {
	const none = "0000000000000000"
	return api.Policy{
			ImageID: "image", UID: 7, GID: 8, Seccomp: "digest", Limits: api.Limits{MemoryBytes: 100_000_000, CPUs: 0.5, Pids: 64},
			Writable: []api.Tmpfs{{Path: "/workspace", SizeBytes: 1_000_000}, {Path: "/var/run/x", SizeBytes: 1 << 20}},
		}, Evidence{
			// The kernel rounds the memory limit down to a page, and a tmpfs up.
			Agent: link.Report{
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
				},
				RealPaths:   map[string]string{"/var/run/x": "/run/x"},
				MemoryBytes: 99_999_744, CPUs: 0.5, Pids: 64 + link.AgentThreads, Interfaces: []string{"lo"}, RootWrite: "EROFS", Ptrace: "EPERM",
			},
			Docker: containers.Record{
				ImageID: "image", User: "7:8", ReadOnlyRoot: true, CapDrop: []string{"ALL"}, NoNewPrivileges: true, Seccomp: "digest",
				NetworkMode: "none", NetworkDisabled: true, MemoryBytes: 100_000_000, CPUs: 0.5, Pids: 64 + link.AgentThreads,
			},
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
	if attestation := Attest(want, evidence); !attestation.Passed || Failure(attestation) != nil {
		t.Errorf("a sound sandbox gave %v", Failure(attestation))
	}
	for _, partial := range []Evidence{{}, {Agent: evidence.Agent}, {Docker: evidence.Docker}} {
		if Attest(want, partial).Passed {
			t.Errorf("passed on %+v", partial)
		}
	}
}

func TestEachCheckFailsOnItsOwnFaultAlone(t *testing.T) {
	type fault = func(*link.Report, *containers.Record)
	status := func(key, value string) fault {
		return func(a *link.Report, _ *containers.Record) { a.Status[key] = value }
	}
	agent := func(change func(*link.Report)) fault { return func(a *link.Report, _ *containers.Record) { change(a) } }
	docker := func(change func(*containers.Record)) fault {
		return func(_ *link.Report, d *containers.Record) { change(d) }
	}
	mount := func(path, kind string) fault {
		return agent(func(a *link.Report) { a.Mounts = append(a.Mounts, link.Mount{Path: path, Type: kind, Writable: true}) })
	}
	faults := map[string][]fault{
		"user":                  {status("Uid", "7 7 0 7")},
		"group":                 {status("Gid", "8 0 8 8")},
		"other_groups":          {status("Groups", "0 8")},
		"capabilities":          {status("CapInh", "1"), status("CapPrm", "1"), status("CapEff", "1"), status("CapBnd", "a80425fb"), status("CapAmb", "")},
		"no_new_privileges":     {status("NoNewPrivs", "0")},
		"seccomp_mode":          {status("Seccomp", "0")},
		"seccomp_denies_ptrace": {agent(func(a *link.Report) { a.Ptrace = "ESRCH" })},
		"read_only_root":        {agent(func(a *link.Report) { a.RootWrite = "EACCES" })},
		"memory_limit":          {agent(func(a *link.Report) { a.MemoryBytes = -1 }), agent(func(a *link.Report) { a.MemoryBytes += 4096 })},
		"swap_limit":            {agent(func(a *link.Report) { a.SwapBytes = -1 }), agent(func(a *link.Report) { a.SwapBytes = 4096 })},
		"cpu_limit":             {agent(func(a *link.Report) { a.CPUs = -1 }), agent(func(a *link.Report) { a.CPUs = 0.52 })},
		"pids_limit":            {agent(func(a *link.Report) { a.Pids++ })},
		"network_interfaces":    {agent(func(a *link.Report) { a.Interfaces = []string{"lo", "eth0"} })},
		"network_routes":        {agent(func(a *link.Report) { a.Routes = []string{"eth0"} })},
		"writable_mounts": {
			mount("/data", "ext4"), mount("/proc/x", "ext4"), mount("/dev", "ext4"), mount("/sys", "sysfs"), mount("/workspace", "ext4"),
			agent(func(a *link.Report) { a.Mounts[0].Writable = true }),
			agent(func(a *link.Report) { a.Mounts[1].Writable = false }),
			agent(func(a *link.Report) { a.Mounts[1].SizeBytes *= 2 }),
		},
		"docker_image":          {docker(func(d *containers.Record) { d.ImageID = "other" })},
		"docker_user":           {docker(func(d *containers.Record) { d.User = "7" })},
		"docker_read_only_root": {docker(func(d *containers.Record) { d.ReadOnlyRoot = false })},
		"docker_capabilities": {
			docker(func(d *containers.Record) { d.CapDrop = nil }), docker(func(d *containers.Record) { d.CapAdd = []string{"CHOWN"} }),
		},
		"docker_no_new_privileges": {docker(func(d *containers.Record) { d.NoNewPrivileges = false })},
		"docker_seccomp":           {docker(func(d *containers.Record) { d.Seccomp = "" })},
		"docker_network_mode":      {docker(func(d *containers.Record) { d.NetworkMode = "host" })},
		"docker_network_disabled":  {docker(func(d *containers.Record) { d.NetworkDisabled = false })},
		"docker_memory":            {docker(func(d *containers.Record) { d.MemoryBytes = 0 })},
		"docker_swap":              {docker(func(d *containers.Record) { d.SwapBytes = 1 })},
		"docker_cpus":              {docker(func(d *containers.Record) { d.CPUs = 0 })},
		"docker_pids":              {docker(func(d *containers.Record) { d.Pids = 0 })},
		"docker_host_access":       {docker(func(d *containers.Record) { d.Extras = []string{"privileged"} })},
	}
	for _, check := range Attest(sound()).Checks {
		if faults[check.Name] == nil && check.Name != "landlock" {
			t.Errorf("no fault is tried for %s", check.Name)
		}
	}
	for name, kinds := range faults {
		for i, apply := range kinds {
			want, evidence := sound()
			apply(&evidence.Agent, &evidence.Docker)
			attestation := Attest(want, evidence)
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
			want.Filesystem, evidence.Agent.Landlock = &api.Filesystem{ReadOnly: []string{c.listed}, Landlock: mode}, c.seen
			attestation := Attest(want, evidence)
			check := attestation.Checks[slices.IndexFunc(attestation.Checks, func(check api.Check) bool { return check.Name == "landlock" })]
			if attestation.Passed != passes || !strings.HasPrefix(check.Observed, c.observed) {
				t.Errorf("%s on %+v gave %+v, want passed = %v and %q", mode, c.seen, check, passes, c.observed)
			}
		}
	}
}
