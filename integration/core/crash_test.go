//go:build integration

package core_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func leftovers(d *rig.Daemon) []string {
	dirs, _ := filepath.Glob(filepath.Join(d.StateDir, "mounts", "links", "*"))
	return append(d.Containers(), dirs...)
}

func wantNothingLeft(t *testing.T, d *rig.Daemon) {
	t.Helper()
	if left := leftovers(d); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

// workloads counts the host's processes whose command line ends with marker.
// gVisor hides those, so there it counts the kernels that the boxes have.
func workloads(marker string, boxes ...rig.Box) (count int) {
	lines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range lines {
		line, _ := os.ReadFile(path)
		endsWith := func(word string) bool { return strings.HasSuffix(string(line), "\x00"+word+"\x00") }
		isKernel := strings.HasPrefix(string(line), "runsc-sandbox\x00") && slices.ContainsFunc(boxes, func(box rig.Box) bool { return endsWith(box.ContainerID) })
		if endsWith(marker) || isKernel {
			count++
		}
	}
	return count
}

// busyScript runs until it is killed, with marker at the end of its command line.
func busyScript(marker string) string {
	return `setsid bash -c 'trap "" TERM HUP; while :; do :; done' ` + marker + ` >/dev/null 2>&1 &`
}

func TestStopRemovesEverySandboxAndTellsItsCallers(t *testing.T) {
	t.Parallel()
	d := startForKinds(t, 1)
	var waits []func() (api.Result, error)
	for _, k := range kinds {
		waits = append(waits, begin(t.Context(), t, d.Caller, k.box(d, api.Limits{}), "echo ready; sleep 600"))
	}

	d.Stop()

	wantNothingLeft(t, d)
	for _, wait := range waits {
		result, err := wait()
		rig.Check(t, err)
		rig.WantOutcome(t, result, api.OutcomeSandboxLost)
		rig.WantText(t, result.Message, "daemon stopped")
	}
}

func TestKilledDaemonTakesEveryWorkloadWithIt(t *testing.T) {
	t.Parallel()
	d, other := startForKinds(t, 0), rig.Start(t, rig.Options{})
	bystander := other.Box(api.Spec{})
	boxes := make([]rig.Box, 20)
	var creates sync.WaitGroup
	for i := range boxes {
		creates.Go(func() { boxes[i] = kinds[i%len(kinds)].box(d, api.Limits{CPUs: rig.ByRuntime(0.05, 0.5)}) })
	}
	creates.Wait()
	for _, box := range boxes {
		box.Out(busyScript(d.Instance))
	}
	rig.Eventually(t, "every workload runs", func() bool { return workloads(d.Instance, boxes...) == len(boxes) })
	d.PlantStray("sb-unrecorded")

	d.Kill()

	rig.Eventually(t, "every workload is dead, with no daemon", func() bool { return workloads(d.Instance, boxes...) == 0 })
	d.Launch()
	rig.Eventually(t, "the daemon is ready", func() bool { return strings.Count(d.Log(), "msg=ready") == 2 })
	// An engine that removes so many at once may answer after the first sweep has stopped waiting.
	for _, box := range boxes {
		box.AwaitGone(api.EndDaemonStopped)
	}
	rig.Eventually(t, "nothing is left", func() bool { return len(leftovers(d)) == 0 })
	bystander.Want("echo untouched", "untouched")
}

func TestSweepRemovesWhatAKilledDaemonLeft(t *testing.T) {
	forEachKind(t, sweepAfterAKill)
}

func sweepAfterAKill(t *testing.T, d *rig.Daemon, k kind) {
	box := k.box(d, api.Limits{})
	if out, err := d.Command("sweep").CombinedOutput(); err == nil || !slices.Contains(d.Containers(), box.ContainerID) {
		t.Fatalf("a sweep beside a live daemon gave %q, %v; want it refused", out, err)
	}
	d.PlantStray("")
	d.Kill()

	rig.Output(t, d.Command("sweep"))

	wantNothingLeft(t, d)
}
