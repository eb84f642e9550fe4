//go:build integration

package gvisor_test

import (
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestAnEmptyWriteToATerminalReturnsAndItsInputEndsOrIsRefused(t *testing.T) {
	d := start(t, "")
	box := d.Box(api.Spec{Profile: "strangers"})
	process, err := d.StartProcess(t.Context(), box.ID, api.ProcessSpec{
		TTY: true, Command: api.Command{Shell: `python3 -c 'import os; os.write(1, b""); os.write(2, b"")' && touch written; cat`},
	})
	rig.Check(t, err)
	box.Out(`until [ -e written ]; do sleep 0.05; done`)

	if err := d.WriteStdin(t.Context(), box.ID, process.ID, api.Input{Close: true}); err != nil {
		rig.WantError(t, err, api.CodeInvalidRequest, "cannot end a terminal's input")
		return
	}
	rig.WantExit(t, awaitResult(t, d, box, process.ID), 0)
}

func TestAStoppedChildBringsItsCommandNoHangUp(t *testing.T) {
	d := start(t, "")
	box := d.Box(api.Spec{Profile: "strangers", User: api.UserRoot, Limits: api.Limits{DiskBytes: 32 << 20}})
	const (
		// The signal is repeated, since gVisor can lose one that comes during the exec.
		stop = `sleep 600 >/dev/null 2>&1 & until [ $(ps -o state= $!) = T ]; do kill -STOP $!; done; /bin/true; `
		// Only a command with a terminal is safe from this.
		loseOrphan = `orphan=$(true & echo $!); while [ -e /proc/$orphan ]; do :; done; `
	)

	for _, user := range []string{api.UserRoot, "nobody"} { // the agent starts their processes in different ways
		for tty, script := range map[bool]string{false: stop + "exit 3", true: stop + loseOrphan + "exit 3"} {
			process, err := d.StartProcess(t.Context(), box.ID, api.ProcessSpec{TTY: tty, Command: api.Command{Shell: script, User: user}})
			rig.Check(t, err)
			rig.WantExit(t, awaitResult(t, d, box, process.ID), 3)
		}
	}
}

func awaitResult(t *testing.T, d *rig.Daemon, box rig.Box, processID string) api.Result {
	t.Helper()
	var result *api.Result
	rig.Eventually(t, "the process has ended", func() bool {
		process, err := d.Process(t.Context(), box.ID, processID)
		rig.Check(t, err)
		result = process.Result
		return result != nil
	})
	return *result
}
