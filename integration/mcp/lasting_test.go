//go:build integration

package mcp_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestAnAttachedSandboxIsNeverEndedOrReplaced(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: `
quotas: {disk_floor: 16MiB}
profiles: {default: {pool: 0, max_limits: {disk: 1GiB}, disk_quota: policed, allow_root: true, network: {allow: [a.test]}}}
`})
	box := d.Box(api.Spec{Name: "dev", User: api.UserRoot, Limits: api.Limits{DiskBytes: 64 << 20}, Network: api.Network{Mode: api.NetworkAllowlist}})
	box.Out("echo mine >~/note")

	first := connect(t, d, "mcp", "--in", "dev")
	rig.WantText(t, first.InitializeResult().Instructions, "outlast this session", "You are root", "room for 64MiB", "only a.test")
	first.works("edit_file", args{"path": "~/note", "old_text": "mine", "new_text": "ours"}, "/root/note")
	id := first.start("sleep 600")
	rig.Check(t, first.Close())

	killed := connect(t, d, "mcp", "--in", box.ID)
	killed.works("read_process", args{"process_id": id}, "it is running")
	rig.Check(t, killed.server.Process.Kill())
	_ = killed.Wait()

	last := connect(t, d, "mcp", "--in", "dev")
	last.gives("read_file", args{"path": "/root/note"}, "ours\n")
	box.Delete()
	last.fails("run_command", args{"command": "true"}, "sandbox_gone", "only the user")
	sandboxes(t, d, 1)

	for want, line := range map[string][]string{
		"has ended":         {"mcp", "--in", box.ID},
		"not_found":         {"mcp", "--in", "absent"},
		"do not go with it": {"mcp", "--in", "dev", "--ttl", "1h"},
	} {
		server := d.Ctl(line...)
		said, _ := server.CombinedOutput()
		rig.WantText(t, string(said)+server.ProcessState.String(), want, "exit status 125")
	}
}

func TestPersistKeepsFilesAcrossSandboxesAndSessions(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	first := connect(t, d, "mcp", "--persist", "work", "--name", "agent", "--image", "sandboxd/data")
	rig.WantText(t, first.InitializeResult().Instructions, "kept from one session to the next")
	first.works("write_file", args{"path": "a", "content": "first"})
	_, err := d.Delete(t.Context(), "agent")
	rig.Check(t, err)
	first.works("read_file", args{"path": "a"}, "but the files were kept", "first")
	first.works("write_file", args{"path": "~/b", "content": "second"})
	rig.Check(t, first.Close())
	for _, sandbox := range sandboxes(t, d, 2) {
		if sandbox.Cleanup == nil || sandbox.Cleanup.Saved != api.SaveSucceeded {
			t.Errorf("the server exited with a sandbox's cleanup at %+v", sandbox.Cleanup)
		}
	}

	second := connect(t, d, "mcp", "--persist", "work")
	if !slices.Contains(second.tools(), "run_cell") {
		t.Error("run_cell is not listed, though the saved sandbox has IPython")
	}
	second.sh("cat a ~/b", "firstsecond")
}

func TestRunCellIsListedOnlyWhereItWorks(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: "quotas: {sandboxes_per_user: 1}\n" + rig.NoPool})
	var changes atomic.Int32
	options := &mcp.ClientOptions{ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changes.Add(1) }}
	offers := func(s session) bool { return slices.Contains(s.tools(), "run_cell") }

	// While the quota is taken, no trial can tell.
	taken := d.Box(api.Spec{})
	late := connectWith(t, d, options, "mcp", "--image", "sandboxd/data")
	attached := connect(t, d, "mcp", "--in", taken.ID)
	if offers(late) || offers(attached) {
		t.Error("run_cell is listed where it is not known to work")
	}
	taken.Delete()
	late.sh("true")
	rig.Eventually(t, "run_cell is announced", func() bool { return changes.Load() == 1 && offers(late) })
	late.works("run_cell", args{"code": "6 * 7"}, "42")
	rig.Check(t, late.Close())
	d.AwaitNoContainers()
	rig.Eventually(t, "its share is free", func() bool { return sandboxes(t, d, 2)[1].State == api.StateGone })

	bare := connectWith(t, d, options, "mcp")
	if offers(bare) {
		t.Error("run_cell is listed for an image with no IPython")
	}
	bare.sh("install -D /dev/null $(python3 -m site --user-site)/IPython/__init__.py")
	rig.Eventually(t, "an install is noticed", func() bool { return changes.Load() == 2 && offers(bare) })
}
