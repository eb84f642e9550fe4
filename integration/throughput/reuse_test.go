//go:build integration

package throughput_test

import (
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
	"github.com/sandboxd/sandboxd/integration/rig/web"
)

var (
	//go:embed testdata/litter.py
	litter string
	//go:embed testdata/survey.py
	survey string
)

func wantScrubbed(t *testing.T, d *rig.Daemon, cleanup *api.Cleanup) {
	t.Helper()
	if want := (api.Cleanup{Status: api.CleanupSucceeded, ProcessesEnded: true, Scrubbed: true}); cleanup == nil || *cleanup != want {
		t.Fatalf("the cleanup is %+v, want %+v\n%s", cleanup, want, d.Log())
	}
}

func TestTheNextRunFindsNoTraceOfTheLast(t *testing.T) {
	t.Parallel()
	address := web.Address()
	echo := web.NewEcho(t, address)
	d := rig.Start(t, rig.Options{Config: fmt.Sprintf(`
profiles:
  default:
    pool: 1
    reuse: owner
    tmpfs: {/scratch: 8MiB, /workspace/cache: 8MiB}
    network:
      allow: ["echo.test:%[1]d", "other.test:%[1]d", "%[2]s/32"]
      hosts: {echo.test: %[2]s, other.test: %[2]s}
`, echo.Port, address)})
	spec := api.Spec{Network: api.Network{Mode: api.NetworkAllowlist}}
	python := func(source string, env map[string]string) ran {
		spec := spec
		spec.Env = env
		done := run(t, d.Caller, api.Run{Sandbox: spec, Command: api.Command{Argv: []string{"python3", "-c", source, strconv.Itoa(int(echo.Port))}}})
		rig.WantExit(t, done.Result, 0)
		wantScrubbed(t, d, done.Cleanup)
		return done
	}

	fresh := python(survey, nil)
	littered := python(litter, map[string]string{"TRACE": "x"})
	after := python(survey, nil)

	if littered.container != fresh.container || after.container != fresh.container {
		t.Fatalf("the runs had the containers %s, %s and %s", fresh.container, littered.container, after.container)
	}
	if after.Stdout != fresh.Stdout {
		t.Errorf("a new container showed\n%s\nand the used one\n%s", fresh.Stdout, after.Stdout)
	}
	if len(after.LimitsHit)+len(after.DeniedEgress) > 0 {
		t.Errorf("the result is %+v", after.Result)
	}
	python(litter, nil)
	box := d.Box(spec)
	if usage := box.UsageNow(); box.ContainerID != fresh.container || usage.Pids != 0 || usage.CPUSeconds >= 0.3 {
		t.Errorf("a sandbox in %s has the usage %+v", box.ContainerID, usage)
	}
}

func TestWhatAScrubCannotTakeBackCostsTheContainer(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: "profiles: {default: {pool: 1, reuse: owner, limits: {memory: 128MiB, pids: 16}, tmpfs: {/workspace/a/b: 1MiB}}}"})
	const eachThread = "python3 -c 'import os, resource\nfor tid in map(int, os.listdir(\"/proc/1/task\")[1:]): %s'"
	attestation, err := d.Attestation(t.Context(), d.Box(api.Spec{}).ID)
	if rig.Check(t, err); !attestation.Passed || attestation.Policy.Limits.Pids != 16 || attestation.Policy.Reuse != api.ReuseOwner {
		t.Fatalf("the limits are not confirmed: %+v", attestation)
	}
	for _, c := range []struct{ script, changed string }{
		{"python3 -c 'b = b\"x\" * (256 << 20)'", "limits hit"},
		{"python3 -c 'import os, time\nfor _ in range(20): os.fork() or time.sleep(60)'", "limits hit"},
		{fmt.Sprintf(eachThread, "resource.prlimit(tid, resource.RLIMIT_STACK, (4 << 20, 4 << 20))"), "the agent's limits"},
		{fmt.Sprintf(eachThread, "os.setpriority(os.PRIO_PROCESS, tid, 15)"), "the agent's turns"},
		{"mv /workspace/a /workspace/moved", "mounts"},
		{"mkdir -p /tmp/$(printf 'd/%.0s' $(seq 300))", "/tmp"},
	} {
		spoiled := run(t, d.Caller, shell(c.script))
		next := run(t, d.Caller, shell("exit 3"))

		if spoiled.Cleanup.Scrubbed || next.container == spoiled.container {
			t.Errorf("after %s the container served again", c.script)
		}
		if rig.WantExit(t, next.Result, 3); len(next.LimitsHit) > 0 {
			t.Errorf("after %s the next run hit %v", c.script, next.LimitsHit)
		}
		rig.Eventually(t, "the log names "+c.changed, func() bool { return strings.Contains(d.Log(), c.changed) })
	}
}

func TestAUsedContainerIsOnlyForItsOwnerAndPolicy(t *testing.T) {
	t.Parallel()
	rig.NeedRoot(t)
	d := rig.Start(t, rig.Options{Config: "profiles: {default: {pool: 4, reuse: owner, network: {allow: [a.test]}}}"})
	tenant := *d.Caller
	tenant.Client = d.WithTenant("other")
	connected := shell("true")
	connected.Sandbox.Network.Mode = api.NetworkAllowlist
	each := func() []string {
		return []string{
			run(t, d.Caller, shell("true")).container, run(t, d.As(1201, 1201), shell("true")).container,
			run(t, &tenant, shell("true")).container, run(t, d.Caller, connected).container,
		}
	}

	first, second := each(), each()

	if distinct := slices.Compact(slices.Sorted(slices.Values(first))); len(distinct) != len(first) || !slices.Equal(first, second) {
		t.Errorf("they had %v, and then %v", first, second)
	}
}

func TestRunsCellsJobsAndSandboxesShareAContainerThatDiesWithTheDaemon(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: "profiles: {default: {pool: 1, reuse: owner}}\nkinds: {list: {command: [ls, -A]}}"})
	wantScrubbed(t, d, run(t, d.Caller, shell("touch trace")).Cleanup)

	job, err := d.SubmitJob(t.Context(), api.JobSpec{Kind: "list"})
	rig.Check(t, err)
	var log strings.Builder
	job, err = d.WaitJob(t.Context(), job.ID, &log)
	if rig.Check(t, err); job.State != api.JobSucceeded || log.Len() > 0 {
		t.Errorf("the job is %+v, and listed %q", job, log.String())
	}

	box := d.Box(api.Spec{})
	box.Want("touch trace; setsid -f sleep 600; echo ok", "ok")
	cleanup := box.Delete()
	wantScrubbed(t, d, &cleanup)

	for range 3 { // the last with an interpreter that the pool has started
		cell, err := d.RunCell(t.Context(), api.CellRun{Cell: api.Cell{Content: "import os\nprint(os.listdir())\nopen('trace', 'w').close()"}})
		if rig.Check(t, err); !slices.Equal(cell.Result, []string{"[]"}) {
			t.Errorf("a cell gave %+v", cell)
		}
		wantScrubbed(t, d, cell.Cleanup)
	}

	all := starts(t, d)
	if slices.ContainsFunc(all, func(start created) bool { return start.ContainerID != all[0].ContainerID }) {
		t.Errorf("the starts were %+v", all)
	}
	d.Kill()
	rig.Eventually(t, "the container is gone", func() bool { return !slices.Contains(d.Containers(), all[0].ContainerID) })
	d.Launch() // for a spare that the kill caught between its create and its start
	d.Stop()
	d.AwaitNoContainers()
}

func TestAnImagesOwnFilesComeBackAfterAScrub(t *testing.T) {
	t.Parallel()
	image := rig.NewImageName()
	rig.ImportBusyBox(t, image, "mkdir -p workspace; echo shipped >workspace/notes")
	d := rig.Start(t, rig.Options{Config: fmt.Sprintf("profiles: {default: {pool: 1, reuse: owner, image: %q}}", image)})
	first := run(t, d.Caller, shell("cat notes; echo changed >notes; touch more"))
	second := run(t, d.Caller, shell("cat notes; ls"))
	if first.Stdout != "shipped\n" || second.Stdout != "shipped\nnotes\n" || second.container != first.container {
		t.Errorf("the first gave %+v, and the second %+v", first, second)
	}
}
