//go:build integration

package core_test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// confirmedBox returns a sandbox whose cgroup has been seen to hold its limits, so that a hog may run in it.
func (k kind) confirmedBox(t *testing.T, d *rig.Daemon, limits api.Limits) rig.Box {
	t.Helper()
	box := k.box(d, limits)
	box.ConfirmLimits()
	return box
}

func wantHit(t *testing.T, hit []string, limit string) {
	t.Helper()
	if !slices.Contains(hit, limit) {
		t.Errorf("limits hit = %v, want %s", hit, limit)
	}
}

func TestCarelessWorkloadsHarmNeitherTheirSandboxNorItsNeighbour(t *testing.T) {
	forEachKind(t, carelessWorkloads)
}

func carelessWorkloads(t *testing.T, d *rig.Daemon, k kind) {
	neighbour, shared := d.Box(api.Spec{}), k.confirmedBox(t, d, api.Limits{MemoryBytes: 128 << 20, Pids: 64, CPUs: 0.5})
	neighbour.Out(`echo mine >f; sleep 7001 >/dev/null 2>&1 &`)
	survives := func(name string, workload func(t *testing.T, box rig.Box)) {
		t.Run(name, func(t *testing.T) {
			workload(t, shared.In(t))
			shared.In(t).Want(`echo answers; ps -eo comm= | grep -vx -e ps -e grep -e bash`, "answers\nsandbox-agent")
			neighbour.In(t).Want(`cat f; pgrep -c sleep`, "mine\n1")
		})
	}

	survives("a fork bomb", func(t *testing.T, box rig.Box) {
		result := box.Exec(api.Command{Shell: `f() { f | f & }; f; exec sleep 600`, TimeoutSeconds: rig.ByRuntime(3.0, 15)})
		rig.WantOutcome(t, result, api.OutcomeTimedOut)
		wantHit(t, result.LimitsHit, api.LimitPids)
	})
	survives("a memory hog", func(t *testing.T, box rig.Box) {
		rig.WantOutcome(t, box.Shell(`tail /dev/zero`), api.OutcomeOOMKilled)
	})
	survives("full places in memory", func(t *testing.T, box rig.Box) {
		places := []string{"/tmp", "/workspace", "/home/sandbox", "/dev/shm"}
		if k.root {
			places = []string{"/dev/shm"} // the rest are on its disk
		}
		for _, dir := range places {
			result := box.Shell(`cat /dev/zero >` + dir + `/f`)
			rig.WantExit(t, result, 1)
			rig.WantText(t, result.Stderr, "No space left")
			box.Out(`rm ` + dir + `/f`)
		}
	})
	survives("many empty files", func(_ *testing.T, box rig.Box) {
		place := "/tmp"
		if k.root {
			place = "/dev/shm"
		}
		box.Want(`d=`+place+`/d; mkdir $d; cd $d; seq 9000 | xargs touch 2>&1 | grep -m1 -o 'No space left'; rm -r $d`, "No space left")
	})
	survives("a spin loop", func(t *testing.T, box rig.Box) {
		result := box.Exec(api.Command{Shell: `while :; do :; done`, TimeoutSeconds: 1})
		if rig.WantOutcome(t, result, api.OutcomeTimedOut); result.Usage.CPUSeconds > result.Usage.WallSeconds/2+0.15 {
			t.Errorf("usage = %+v, want at most half a core", result.Usage)
		}
	})
	survives("signals to the agent", func(_ *testing.T, box rig.Box) {
		box.Want(`for s in {1..31} {34..64}; do kill -$s 1; done; pkill -9 -f 'sandbox-[a]gent'; echo sent`, "sent")
	})
	survives("limits and priorities set on the agent", func(t *testing.T, box rig.Box) {
		box.Want(`{ prlimit --pid 1 --nofile=0; renice -n 19 -p 1; renice -n 19 -u $(id -u); taskset -p 1 1; chrt -i -p 0 1; ionice -c3 -p 1
			} 2>&1 | grep -cE 'not permitted|denied'`, "6")
		if !k.root || k.user != "" { // the agent's files in /proc are root's
			rig.WantText(t, box.Shell("echo 1000 >/proc/1/oom_score_adj").Stderr, "denied")
		}
	})
	d.WantSmall()
}

func TestManySmallProcessesThatFillMemoryAreKilledBeforeTheAgent(t *testing.T) {
	forEachKind(t, manySmallProcesses)
}

func manySmallProcesses(t *testing.T, d *rig.Daemon, k kind) {
	box := k.confirmedBox(t, d, api.Limits{MemoryBytes: 48 << 20, Pids: 1024})

	// They start no program. A victim that waits for another's lookup of a path cannot die, and the
	// kernel then stalls the whole sandbox for 2 s at each such victim.
	result := box.Shell(`mkfifo /tmp/never; exec 3<>/tmp/never; for i in {1..900}; do read -u 3 & done`)

	wantHit(t, result.LimitsHit, api.LimitMemory)
	// The kernel may have picked the shell and left its children, so the next shell may be picked too.
	rig.Eventually(t, "a command frees the memory", func() bool { return box.Shell(`kill -9 -1; echo answers`).Stdout == "answers\n" })
}

func TestFillingSeveralPlacesEndsTheSandboxAsOutOfMemory(t *testing.T) {
	t.Parallel()
	box := kind{}.confirmedBox(t, rig.Start(t, rig.Options{}), api.Limits{MemoryBytes: 64 << 20})

	result := box.Shell(`for d in /workspace /tmp ~ /dev/shm; do cat /dev/zero >$d/f; done`)

	if rig.WantOutcome(t, result, api.OutcomeOOMKilled); result.SandboxAlive {
		t.Errorf("result = %+v, want the sandbox to have ended", result)
	}
	box.AwaitGone(api.EndOOMKilled)
}

func TestSandboxAtItsPidsLimitStillAnswers(t *testing.T) {
	forEachKind(t, atThePidsLimit)
}

func atThePidsLimit(t *testing.T, d *rig.Daemon, k kind) {
	box := k.confirmedBox(t, d, api.Limits{Pids: 64, CPUs: 0.5})
	// bash exits after 15 s of failed forks, so a subshell makes them and the command outlives it.
	// Under gVisor the agent has no priority, so busy ones would leave it a sixtieth of the time.
	hog := rig.ByRuntime("sha256sum /dev/zero", "sleep 600")
	hogs := `(for i in $(seq 100); do ` + hog + ` & done; wait); exec sleep 600`
	if rig.Kube() { // where the limit is the kubelet's
		hogs = fmt.Sprintf(`(for i in $(seq %d); do sleep 600 & done; wait); exec sleep 600`, rig.PodPids)
	}
	process, err := d.StartProcess(t.Context(), box.ID, api.ProcessSpec{Command: box.Command(hogs)})
	rig.Check(t, err)
	rig.Eventually(t, "the status mentions the pids limit", func() bool {
		process, err = d.Process(t.Context(), box.ID, process.ID)
		rig.Check(t, err)
		return slices.Contains(process.LimitsHit, api.LimitPids)
	})

	// Each of these could make Go want a thread that the kernel will not give.
	var callers sync.WaitGroup
	for i := range 50 {
		callers.Go(func() {
			_, writeErr := d.WriteFile(t.Context(), box.ID, fmt.Sprint("f", i), "", strings.NewReader(strings.Repeat("x", 1<<20)))
			_, listErr := d.ReadDir(t.Context(), box.ID, "/usr/bin")
			result, execErr := d.Exec(t.Context(), box.ID, api.Command{Argv: []string{"true"}, User: k.user})
			if writeErr != nil || listErr != nil || execErr != nil || !result.SandboxAlive {
				t.Errorf("at the limit: write: %v; list: %v; exec: %v, %s", writeErr, listErr, execErr, result.Message)
			}
		})
	}
	callers.Wait()
	d.Box(api.Spec{}).Want("echo neighbour", "neighbour")

	process, err = d.CancelProcess(t.Context(), box.ID, process.ID)
	rig.Check(t, err)
	rig.WantOutcome(t, *process.Result, api.OutcomeCancelled)
	box.Want(`pgrep -c 'sha256sum|sleep'; true`, "0")
	_, err = d.Delete(t.Context(), box.ID)
	rig.Check(t, err)
	box.AwaitGone(api.EndDeleted)
}

func TestFiftyCommandsRunAtOnceWithinSixtyPids(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	box := d.Box(api.Spec{Limits: api.Limits{Pids: 60}})
	box.Out("mkfifo gate")

	var waits []func() (api.Result, error)
	for i := range 50 {
		waits = append(waits, begin(t.Context(), t, d.Caller, box, fmt.Sprintf("exec 3<>gate; echo ready; read -n1 -u3; exit %d", i)))
	}
	box.Out("printf %050d 0 >gate")

	for i, wait := range waits {
		result, err := wait()
		rig.Check(t, err)
		rig.WantExit(t, result, i)
	}
}

func TestHugeOutputIsCountedAndCappedInFlatMemory(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	box := d.Box(api.Spec{})

	result := box.Exec(api.Command{Shell: `seq 1 20000000; echo END`, Keep: api.KeepEnds})
	rig.WantExit(t, result, 0)
	if result.StdoutBytes != 168_888_901 || !result.StdoutTruncated || len(result.Stdout) != 1<<20 ||
		!strings.HasPrefix(result.Stdout, "1\n2\n") || !strings.HasSuffix(result.Stdout, "\n20000000\nEND\n") {
		t.Errorf("counted %d bytes and kept %d (truncated: %v), starting %.20q", result.StdoutBytes, len(result.Stdout), result.StdoutTruncated, result.Stdout)
	}
	if result = box.Shell(`head -c 1000000000 /dev/zero >&2`); result.StderrBytes != 1e9 || len(result.Stderr) != 1<<20 {
		t.Errorf("counted %d bytes and kept %d, want 1 GB and 1 MiB", result.StderrBytes, len(result.Stderr))
	}
	result, err := d.ExecStream(t.Context(), box.ID, api.Command{Shell: `head -c 120000000 /dev/zero`}, io.Discard, io.Discard)
	if rig.Check(t, err); result.StdoutBytes != 120e6 || result.StdoutTruncated {
		t.Errorf("streamed %d bytes (truncated: %v), want all 120 MB", result.StdoutBytes, result.StdoutTruncated)
	}
	d.WantSmall()
}
