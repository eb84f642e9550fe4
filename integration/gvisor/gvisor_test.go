//go:build integration

// Package gvisor_test covers what is particular to gVisor. The other packages run under it by rig.Runtime.
package gvisor_test

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

var runtime = cmp.Or(rig.Runtime(), "runsc")

// start gives a daemon whose default profile is on runc, beside one on gVisor.
func start(t *testing.T, dockerHost string) *rig.Daemon {
	t.Parallel()
	if !slices.Contains(strings.Fields(rig.Docker(t, "info", "--format", "{{range $name, $_ := .Runtimes}}{{$name}} {{end}}")), runtime) {
		t.Skipf("needs the runtime %s; scripts/dev-env registers it", runtime)
	}
	return rig.Start(t, rig.Options{DockerHost: dockerHost, Config: fmt.Sprintf(`
quotas: {disk_floor: 16MiB}
profiles:
  default: {pool: 0, runtime: runc}
  strangers: {pool: 0, runtime: %s, max_limits: {disk: 1GiB}, disk_quota: policed, allow_root: true}`, runtime)})
}

func healthCheck(t *testing.T, d *rig.Daemon, name string, trial bool) api.HealthCheck {
	t.Helper()
	health, err := d.Health(t.Context(), trial)
	rig.Check(t, err)
	i := slices.IndexFunc(health.Checks, func(check api.HealthCheck) bool { return check.Name == name })
	if i < 0 {
		t.Fatalf("no check %q in %+v", name, health.Checks)
	}
	return health.Checks[i]
}

func TestProfilesOfBothRuntimesServeSideBySide(t *testing.T) {
	d := start(t, "")
	plain, apart := d.Box(api.Spec{}), d.Box(api.Spec{Profile: "strangers"})

	release, err := os.ReadFile("/proc/sys/kernel/osrelease")
	rig.Check(t, err)
	hosts := strings.TrimSpace(string(release))
	plain.Want("uname -r", hosts)
	if apart.Out("uname -r") == hosts {
		t.Errorf("the sandbox under %s has the host's kernel", runtime)
	}
	attestation, err := d.Attestation(t.Context(), apart.ID)
	rig.Check(t, err)
	if !attestation.Passed || attestation.Policy.Runtime != runtime {
		t.Errorf("attestation = %+v, want it passed, and the runtime in its policy", attestation)
	}
	_, err = d.Create(t.Context(), api.Spec{ExpectPolicy: apart.PolicyHash})
	rig.WantError(t, err, api.CodeAttestationFailed, "policy_hash")
	if usage := apart.UsageNow(); usage.MemoryBytes <= 0 || usage.CPUSeconds <= 0 || usage.Pids != 0 {
		t.Errorf("usage = %+v, want memory and time, and no pids", usage)
	}
}

func TestTheMemoryQuotaCountsWhatTheHostAllowsGVisor(t *testing.T) {
	d := start(t, "")
	d.Reload(fmt.Sprintf(`{quotas: {memory: 300MiB}, profiles: {default: {pool: 0, runtime: runc}, strangers: {pool: 0, runtime: %s}}}`, runtime))
	spec := func(profile string, mebibytes int64) api.Spec {
		return api.Spec{Profile: profile, Limits: api.Limits{MemoryBytes: mebibytes << 20}}
	}

	_, err := d.Create(t.Context(), spec("strangers", 173))
	rig.WantError(t, err, api.CodeQuotaExceeded, "quotas.memory", fmt.Sprint(301<<20))
	d.Box(spec("strangers", 128))
	_, err = d.Create(t.Context(), spec("default", 45))
	rig.WantError(t, err, api.CodeQuotaExceeded, "quotas.memory")
	d.Box(spec("default", 44))
}

// alterSandboxes leaves the witness as it is.
func alterSandboxes(proxy *rig.DockerProxy, alter func(host map[string]any)) {
	proxy.AlterCreate(func(_, host map[string]any) {
		if host["Runtime"] == runtime {
			alter(host)
		}
	})
}

func wantRefused(t *testing.T, d *rig.Daemon, code api.Code, words ...string) {
	t.Helper()
	_, err := d.Run(t.Context(), api.Run{Command: api.Command{Shell: "true"}, Sandbox: api.Spec{Profile: "strangers"}})
	rig.WantError(t, err, code, words...)
	if ran := d.Logged(api.EventCommandEnded); len(ran) > 0 {
		t.Errorf("a command ran: %s", ran[0].Data)
	}
}

func TestRuncUnderGVisorsNameFailsAttestation(t *testing.T) {
	proxy := rig.NewDockerProxy(t)
	d := start(t, proxy.Host)
	// Docker runs runc, and its record says what was asked for.
	runRunc := rig.AlterCreate(func(_, host map[string]any) { host["Runtime"] = "runc" })
	hideThat := rig.AlterReply("/json", func(reply map[string]any) {
		if host, ok := reply["HostConfig"].(map[string]any); ok {
			host["Runtime"] = runtime
		}
	})
	proxy.Use(func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/json") && !strings.HasSuffix(r.URL.Path, "/containers/json") {
			hideThat(w, r, engine)
		} else {
			runRunc(w, r, engine)
		}
	})

	wantRefused(t, d, api.CodeAttestationFailed, "gvisor_on_host (expected first process runsc-sandbox", "observed first process another program")

	trial := healthCheck(t, d, "trial "+runtime, true)
	if rig.WantText(t, trial.Detail, "gvisor_on_host"); trial.Status == api.HealthOK {
		t.Errorf("doctor says %+v", trial)
	}
}

func TestAttestationCatchesEachSettingThatIsDroppedUnderGVisor(t *testing.T) {
	proxy := rig.NewDockerProxy(t)
	d := start(t, proxy.Host)
	alterSandboxes(proxy, func(host map[string]any) {
		for _, key := range []string{"Memory", "MemorySwap", "CpuQuota", "PidsLimit", "CapDrop", "ReadonlyRootfs"} {
			delete(host, key)
		}
		host["Tmpfs"].(map[string]any)["/workspace"] = "rw"
	})

	wantRefused(t, d, api.CodeAttestationFailed, " memory_limit_on_host (", " swap_limit_on_host (", " cpu_limit_on_host (", " pids_limit_on_host (",
		" capabilities (", " read_only_root (", " writable_mounts (")
}

func TestAMissingOrMisconfiguredRuntimeIsRefusedWithItsFix(t *testing.T) {
	proxy := rig.NewDockerProxy(t)
	d := start(t, proxy.Host)
	const fix = `"runtimeArgs": ["--host-uds=open", "--network=none", "--overlay2=none"]`
	for cause, found := range map[string]any{
		"no runtime":                 nil,
		"--host-uds=open is missing": map[string]any{"path": "/usr/bin/runsc", "runtimeArgs": []string{"--network=none"}},
	} {
		proxy.Use(rig.AlterReply("/info", func(info map[string]any) {
			runtimes := info["Runtimes"].(map[string]any)
			runtimes[runtime] = found
			if found == nil {
				delete(runtimes, runtime)
			}
		}))

		check := healthCheck(t, d, "runtime "+runtime, false)
		rig.WantText(t, check.Detail+check.Fix, cause, fix)
		wantRefused(t, d, api.CodeUnenforceable, "runtime: ", cause, fix)
	}
	d.Box(api.Spec{}).Want("echo runc serves", "runc serves")
}

func TestHogsEndAsOnLinuxAndTheSandboxLivesOn(t *testing.T) {
	d := start(t, "")
	box := d.Box(api.Spec{Profile: "strangers", Limits: api.Limits{MemoryBytes: 128 << 20, Pids: 16}})
	box.ConfirmLimits()
	box.Out(`echo kept >f; sleep 7001 >/dev/null 2>&1 &`)

	rig.WantOutcome(t, box.Exec(api.Command{Argv: []string{"python3", "-c", `b = b'x' * (1 << 30)`}}), api.OutcomeOOMKilled)

	bomb, err := d.StartProcess(t.Context(), box.ID, api.ProcessSpec{Command: api.Command{Shell: `(f() { f | f & }; f); exec sleep 600`}})
	rig.Check(t, err)
	rig.Eventually(t, "the bomb has hit the pids limit", func() bool {
		bomb, err = d.Process(t.Context(), box.ID, bomb.ID)
		rig.Check(t, err)
		return slices.Contains(bomb.LimitsHit, api.LimitPids)
	})
	bomb, err = d.CancelProcess(t.Context(), box.ID, bomb.ID)
	rig.Check(t, err)
	rig.WantOutcome(t, *bomb.Result, api.OutcomeCancelled)

	box.Want(`kill -KILL 1; kill -STOP 1; cat f; ps -eo comm= | grep -vx -e ps -e grep -e bash`, "kept\nsandbox-agent\nsleep")
}

func TestPassingTheHostsMemoryLimitEndsTheSandboxAsOutOfMemory(t *testing.T) {
	box := start(t, "").Box(api.Spec{Profile: "strangers", Limits: api.Limits{MemoryBytes: 64 << 20}})
	box.ConfirmLimits()

	// The buffers of pipes are gVisor's own memory, which the agent cannot see.
	result := box.Exec(api.Command{Argv: []string{"python3", "-c", `import fcntl, os
for _ in range(1000):
    _, end = os.pipe()
    os.write(end, bytes(fcntl.fcntl(end, fcntl.F_SETPIPE_SZ, 1 << 20)))`}})

	rig.WantOutcome(t, result, api.OutcomeOOMKilled)
	box.AwaitGone(api.EndOOMKilled)
}

func TestRootsDiskIsOnTheHostAndCanBeSaved(t *testing.T) {
	d := start(t, "")
	spec := api.Spec{Profile: "strangers", User: api.UserRoot, Limits: api.Limits{DiskBytes: 32 << 20}}
	box := d.Box(spec)
	box.Want(`find /tmp -mindepth 1; echo a >/tmp/a; echo b >/opt/b; pwd`, "/workspace")
	box.Save("saved")

	spec.Template = "saved"
	d.Box(spec).Want(`cat /tmp/a /opt/b; find /tmp -mindepth 1`, "a\nb\n/tmp/a")

	box.Shell(rig.WaysToFillADisk(256 << 20)["a deleted file that is open"])
	box.AwaitGone(api.EndDiskExceeded)
}
