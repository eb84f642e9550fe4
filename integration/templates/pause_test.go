//go:build integration

package templates_test

import (
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestAPauseKeepsProcessesAndStopsTheirTimeouts(t *testing.T) {
	t.Parallel()
	d := start(t)
	box := d.Box(inMemory)
	const timeout = 10 * time.Second
	process, err := d.StartProcess(t.Context(), box.ID, api.ProcessSpec{Command: api.Command{
		Shell: `trap 'echo saw a signal' CONT; until [ -e go ]; do sleep 0.01; done; echo done`, TimeoutSeconds: timeout.Seconds(),
	}})
	rig.Check(t, err)
	// An upload stands still too, with more than any buffer holds.
	content, feed := io.Pipe()
	uploaded := make(chan error, 1)
	go func() {
		_, err := d.WriteFile(t.Context(), box.ID, "upload", "", content)
		_ = content.Close()
		uploaded <- err
	}()
	_, err = feed.Write(make([]byte, 8<<20))
	rig.Check(t, err)

	box.Pause()
	box.Pause()

	go func() {
		_, err := feed.Write(make([]byte, 24<<20))
		_ = feed.CloseWithError(err)
	}()
	if now := box.Now(); !now.Paused || now.State != api.StateRunning || rig.Docker(t, "inspect", "--format", "{{.State.Paused}}", box.ContainerID) != "true" {
		t.Errorf("the sandbox is %+v", now)
	}
	_, err = d.Exec(t.Context(), box.ID, api.Command{Shell: "true"})
	rig.WantError(t, err, api.CodeConflict, "paused")
	rig.WantError(t, d.Signal(t.Context(), box.ID, process.ID, "TERM"), api.CodeConflict, "paused")
	time.Sleep(timeout + link.Patience + time.Second) // past every deadline of the link's too

	box.Resume()
	box.Resume()

	box.Out("touch go")
	var output strings.Builder
	result, err := d.Follow(t.Context(), box.ID, process.ID, &output, &output)
	rig.Check(t, errors.Join(err, <-uploaded))
	if rig.WantExit(t, result, 0); output.String() != "done\n" {
		t.Errorf("the process printed %q", &output)
	}
	box.Want("stat -c %s upload", "33554432")
	rig.WantOutcome(t, box.Exec(api.Command{Shell: "sleep 600", TimeoutSeconds: 0.1}), api.OutcomeTimedOut)
}

func TestAPausedSandboxStillEnds(t *testing.T) {
	t.Parallel()
	d := start(t)
	paused := func() rig.Box {
		box := d.Box(inMemory)
		box.Out("sleep 600 >/dev/null 2>&1 &")
		box.Pause()
		return box
	}
	expiring := paused()
	_, err := d.Patch(t.Context(), expiring.ID, api.Patch{TTLSeconds: 0.1})
	rig.Check(t, err)
	expiring.AwaitGone(api.EndExpired)

	paused()
	d.Kill()
	rig.Output(t, d.Command("sweep"))

	if left := d.Containers(); len(left) > 0 {
		t.Errorf("the sweep left %v", left)
	}
}
