//go:build vm

package vm_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

const memory = 64 << 20

// limited returns a sandbox whose limits the kernel has confirmed.
func limited(t *testing.T, limits api.Limits) box {
	t.Helper()
	serve(t, noPool)
	limits.MemoryBytes, limits.CPUs, limits.Pids = memory, 0.5, 32
	b := create(t, api.Spec{Limits: limits})
	b.want("cd /sys/fs/cgroup; cat memory.max memory.swap.max cpu.max; test $(<pids.max) -le 64", "67108864\n0\n50000 100000")
	return b
}

func TestAProcessPastTheMemoryLimitIsOOMKilledAndTheSandboxLives(t *testing.T) {
	b := limited(t, api.Limits{})

	result := b.shell("exec dd if=/dev/zero of=/dev/null bs=200M count=1")

	if rig.WantOutcome(t, result, api.OutcomeOOMKilled); !result.SandboxAlive || !slices.Contains(result.LimitsHit, api.LimitMemory) {
		t.Errorf("result = %+v, want a live sandbox that hit its memory limit", result)
	}
	rig.WantOutcome(t, b.shell("kill -9 $$"), api.OutcomeSignaled)
	rig.WantExit(t, b.shell("exit 137"), 137)
	full := b.shell("head -c 40M /dev/zero >big")
	rig.WantExit(t, full, 1)
	rig.WantText(t, full.Stderr, "No space left")
}

func TestFilesThatFillMemoryEndTheSandboxAsOOMKilled(t *testing.T) {
	b := limited(t, api.Limits{WorkspaceBytes: memory, TmpBytes: memory})
	began := fmt.Sprint(time.Now().Unix())
	defer func() {
		b.awaitGone()
		t.Log("Docker's events, which are the only evidence once the agent is killed:\n" + rig.Docker(t, "events",
			"--since", began, "--until", "0s", "--filter", "container="+b.ContainerID, "--format", "{{.TimeNano}} {{.Action}}"))
	}()

	result := b.shell("head -c 50M /dev/zero >/workspace/a; head -c 50M /dev/zero >/tmp/b")
	t.Log("the result came at", time.Now().UnixNano())

	if rig.WantOutcome(t, result, api.OutcomeOOMKilled); result.SandboxAlive {
		t.Fatalf("the sandbox is said to live: %+v", result)
	}
	if last := b.awaitGone(); last.EndReason != api.EndOOMKilled {
		t.Errorf("the sandbox ended as %s", last.EndReason)
	}
}

func TestCPUIsThrottledAndCounted(t *testing.T) {
	b := limited(t, api.Limits{})

	result := b.exec(api.Command{Shell: "for i in 1 2; do while :; do :; done & done; wait", CPUSeconds: 3})

	// A busy host can only lower the share.
	if rig.WantOutcome(t, result, api.OutcomeCPUExceeded); result.Usage.CPUSeconds > 0.6*result.Usage.WallSeconds {
		t.Errorf("usage = %+v, want at most half a CPU", result.Usage)
	}
	var now api.Sandbox
	await(t, "the sandbox gives its figures in time", func() bool {
		now, _ = connect(t).Get(bounded(t), b.ID)
		return now.Usage != nil
	})
	if now.Usage.CPUSeconds < 2 || now.Usage.CPUSeconds > 300 || now.Usage.MemoryBytes <= 0 {
		t.Errorf("the sandbox's usage = %+v", now.Usage)
	}
}

func TestAForkBombIsHeldAndEnded(t *testing.T) {
	b := limited(t, api.Limits{})

	result := b.exec(api.Command{Shell: "sleep 600 & bomb() { bomb | bomb & }; bomb; wait", TimeoutSeconds: 15})

	if rig.WantOutcome(t, result, api.OutcomeTimedOut); !result.SandboxAlive || !slices.Contains(result.LimitsHit, api.LimitPids) {
		t.Fatalf("alive = %v and limits_hit = %v, want a live sandbox that hit its pids limit", result.SandboxAlive, result.LimitsHit)
	}
	await(t, "only the agent and the probe are left", func() bool { return b.shell("set -- /proc/[0-9]*; echo -n $#").Stdout == "2" })
}

func TestAppArmorSeccompAndLandlockAllApply(t *testing.T) {
	serve(t, `
profiles:
  default:
    pool: 0
    filesystem: {read_only: [/usr, /lib, /etc, /proc], read_write: [/workspace, /dev/null], landlock: hard_requirement}`)
	b := create(t, api.Spec{})

	b.want("cat /proc/self/attr/current; grep -E '^(Seccomp|CapEff):' /proc/self/status", "docker-default (enforce)\nCapEff:\t0000000000000000\nSeccomp:\t2")
	b.want("echo ok >a; cat a", "ok")
	for _, script := range []string{"touch /tmp/a", "ls /var"} {
		rig.WantText(t, b.shell(script).Stderr, "Permission denied")
	}
	if attestation, err := connect(t).Attestation(bounded(t), b.ID); err != nil || !attestation.Passed {
		t.Errorf("attestation = %+v, %v", attestation, err)
	}
}

func TestTheHardenedServiceCanMakeAllowedConnections(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "served") }))
	defer server.Close()
	port := server.Listener.Addr().(*net.TCPAddr).Port
	serve(t, fmt.Sprintf(`
profiles:
  default:
    pool: 0
    network:
      allow: ["pkg.test:%[1]d", "127.0.0.1/32:%[1]d"]
      hosts: {pkg.test: 127.0.0.1, other.test: 127.0.0.1}`, port))
	b := create(t, api.Spec{Network: api.Network{Mode: api.NetworkAllowlist, Allow: []string{fmt.Sprint("pkg.test:", port)}}})

	b.want(fmt.Sprintf("curl -fsS http://pkg.test:%d/ --next -fsS --noproxy '*' http://pkg.test:%[1]d/", port), "servedserved")

	other := fmt.Sprint("other.test:", port)
	if result := b.shell("curl -fsS http://" + other); result.Stdout != "" || !slices.Contains(result.DeniedEgress, other) {
		t.Errorf("result = %+v, want %s denied", result, other)
	}
}

func TestASnapshotOutlivesARestartAndLockedFilesDoNot(t *testing.T) {
	const pointer = "local-snapshot://kept"
	c := serve(t, noPool)
	first := create(t, api.Spec{})
	first.want("mkdir dir; echo kept >dir/file; ln -s dir/file link", "")
	_, err := c.Snapshot(bounded(t), first.ID, api.SnapshotSpec{Pointer: pointer})
	rig.Check(t, err)
	first.want("mkdir -p c/d e; touch c/d/f e/g; chmod -R a-w c; chmod 000 e", "")

	_, err = c.Delete(bounded(t), first.ID)
	rig.Check(t, err)
	if last := first.awaitGone(); last.Cleanup.Status != api.CleanupSucceeded {
		t.Errorf("cleanup = %+v", last.Cleanup)
	}
	if left := rig.Docker(t, "volume", "ls", "--quiet"); left != "" {
		t.Errorf("volumes are left: %s", left)
	}
	run(t, "systemctl", "restart", service)

	create(t, api.Spec{Snapshot: pointer}).want("cat link; ls", "kept\ndir\nlink")
}
