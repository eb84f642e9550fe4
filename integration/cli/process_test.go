//go:build integration

package cli_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// background starts a process in the sandbox "box", and returns its number.
func background(t *testing.T, c *rig.Caller, args ...string) string {
	t.Helper()
	return strings.TrimSpace(ctl(t, c, append([]string{"process", "start", "box"}, args...)...).wants(0).stdout)
}

func TestBackgroundProcesses(t *testing.T) {
	rig.NeedTool(t, "tmux")
	check := sharing(t)

	check("a follower gets each stream and the status, and the input is empty", func(t *testing.T, c *rig.Caller, _ rig.Box) {
		number := background(t, c, "-e", "A=out", "-w", "/tmp", "sh", "-c", `cat; echo "$A $PWD"; echo err >&2; exit 3`)
		followed := ctl(t, c, "process", "logs", "-f", "box", number).wants(3)
		if followed.stdout != "out /tmp\n" || followed.stderr != "err\n" {
			t.Errorf("got %q, and on stderr %q", followed.stdout, followed.stderr)
		}
		ctl(t, c, "process", "logs", "box", number).wants(0, "err")
		rig.WantText(t, ctl(t, c, "process", "ls", "box").wants(0).stdout, "ended:exited")
		rig.WantExit(t, *decode[api.Process](ctl(t, c, "process", "inspect", "box", number).wants(0)).Result, 3)
		ctl(t, c, "process", "start", "box", "no-such-program").wants(127, "start_failed")
		ctl(t, c, "process", "logs", "box", "999").wants(125, "not_found")
	})

	check("input comes in parts, and is refused after the end", func(t *testing.T, c *rig.Caller, _ rig.Box) {
		number := background(t, c, "-i", "sort")
		input := func(text string, flags ...string) ending {
			command := c.Ctl(append([]string{"process", "input", "box", number}, flags...)...)
			command.Stdin = strings.NewReader(text)
			return finish(t, command)
		}
		input("b\n").prints("")
		input("a\n", "--close").prints("")
		ctl(t, c, "process", "logs", "-f", "box", number).prints("a\nb\n")
		ctl(t, c, "process", "logs", "--offset", "2", "box", number).prints("b\n")
		input("late\n").wants(125, "conflict")
	})

	check("it outlives a follower, catches a signal, and is stopped with its children", func(t *testing.T, c *rig.Caller, box rig.Box) {
		number := background(t, c, "bash", "-c", `trap 'echo caught' USR1; setsid sleep 600 & echo $!; while :; do wait; done`)
		follower := start(t, c.Ctl("process", "logs", "-f", "box", number))
		child := follower.line()
		rig.Eventually(t, "the child has left the group", func() bool { return box.Out("cat /proc/"+child+"/comm") == "sleep" })
		ctl(t, c, "process", "signal", "box", number, "USR1").prints("")
		rig.WantText(t, follower.line(), "caught")
		rig.Check(t, follower.Process.Signal(syscall.SIGTERM))
		await(t, follower.Cmd)
		box.Out("test -e /proc/" + child)

		ctl(t, c, "process", "signal", "box", number, "NOPE").wants(125, "not the name of a signal")
		ctl(t, c, "process", "stop", "box", "999", number).wants(125, "999: ")
		box.Out("while [ -e /proc/" + child + " ]; do sleep 0.02; done")
		ctl(t, c, "process", "logs", "-f", "box", number).wants(125, "cancelled")
	})

	check("dropped output is named", func(t *testing.T, c *rig.Caller, _ rig.Box) {
		number := background(t, c, "--max-output", "1k", "seq", "200000")
		ctl(t, c, "process", "logs", "-f", "box", number).wants(0)
		rig.WantText(t, ctl(t, c, "process", "logs", "box", number).wants(0, "were dropped").stdout, "\n200000\n")
		ctl(t, c, "process", "attach", "box", number).wants(125, "has no terminal")
	})

	check("a terminal can be left and joined again", func(t *testing.T, c *rig.Caller, _ rig.Box) {
		attach := "sandboxctl process attach box " + background(t, c, "-t", "bash")
		first := openWindow(t, c, attach)
		first.await(`/workspace\$$`)
		first.enter(`kept=7; until [ "$(stty size)" = "30 100" ]; do sleep 0.02; done; echo sized$kept`)
		first.await("^sized7$")
		first.tmux("send-keys", "C-]")
		first.await("status=0 restored")

		second := openWindow(t, c, attach)
		second.await("^sized7$")
		second.enter("exit $kept")
		second.await("status=7 restored")
	})
}
