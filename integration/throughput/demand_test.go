//go:build integration

package throughput_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// untilWarm repeats work until a spare serves it.
func untilWarm(t *testing.T, d *rig.Daemon, work func()) {
	t.Helper()
	work()
	work()
	rig.Eventually(t, "the pool serves it", func() bool {
		d.AwaitPool(2)
		work()
		all := starts(t, d)
		return all[len(all)-1].Warm
	})
}

func TestThePoolKeepsATemplatesDiskWarmAndLetsGoOfIt(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: "profiles: {default: {pool: 2, max_limits: {disk: 1GiB}, disk_quota: policed, allow_root: true}}"})
	spec := api.Spec{User: api.UserRoot, Limits: api.Limits{DiskBytes: 256 << 20, WorkspaceBytes: 16 << 20}}
	parent := d.Box(spec)
	parent.Out("echo layer >/opt/a; echo part >/workspace/b")
	parent.Save("tools")
	parent.Delete()

	spec.Template = "tools"
	untilWarm(t, d, func() {
		done := run(t, d.Caller, api.Run{Sandbox: spec, Command: api.Command{Shell: "cat /opt/a /workspace/b; id -u; echo more >>/opt/a"}})
		if done.Stdout != "layer\npart\n0\n" {
			t.Fatalf("the run gave %+v", done.Result)
		}
	})

	rig.Check(t, d.DeleteTemplate(t.Context(), "tools", client.TemplateOptions{}))
	rig.Eventually(t, "the layer is gone", func() bool { return len(d.Layers()) == 0 })
}

func TestCellsGetAStartedPythonAndRunsNeverSeeIt(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: "profiles: {default: {pool: 2}}"})
	untilWarm(t, d, func() {
		cell, err := d.RunCell(t.Context(), api.CellRun{Cell: api.Cell{Content: "print(__name__)"}})
		if rig.Check(t, err); !slices.Equal(cell.Result, []string{"__main__"}) {
			t.Fatalf("a cell gave %+v", cell)
		}
	})
	rig.Eventually(t, "a spare has started Python", func() bool {
		return slices.ContainsFunc(d.Containers(), func(id string) bool {
			processes, _ := rig.DockerCommand("top", id).Output() // it may be on its way out
			return strings.Contains(string(processes), "python3")
		})
	})
	for range 3 {
		if seen := run(t, d.Caller, shell("pgrep -c python")); seen.Stdout != "0\n" {
			t.Errorf("a run gave %+v", seen.Result)
		}
	}
}
