//go:build integration

package cli_test

import (
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func awaitDead(t *testing.T, box rig.Box, pid string) {
	t.Helper()
	rig.Eventually(t, "the program has ended", func() bool { return box.Out("test -e /proc/"+pid+" || echo gone") == "gone" })
}

func TestExec(t *testing.T) {
	check := sharing(t)

	check("passes both streams and the status on unchanged", func(t *testing.T, c *rig.Caller, _ rig.Box) {
		for _, flags := range []string{"--timeout=1h", "-i"} {
			got := ctl(t, c, "exec", flags, "box", "--", "bash", "-c", `printf 'a\xff\x00\e[1mb'; printf 'e\r' >&2; exit 3`).wants(3)
			if got.stdout != "a\xff\x00\x1b[1mb" || got.stderr != "e\r" {
				t.Errorf("with %s, the streams were %q and %q", flags, got.stdout, got.stderr)
			}
		}
	})

	check("gives each ending its status and its reason", func(t *testing.T, c *rig.Caller, _ rig.Box) {
		ctl(t, c, "exec", "box", "--timeout", "0.2s", "--", "sleep", "600").wants(124, "timed out after 0.2 s")
		ctl(t, c, "exec", "--cpu-time", "0.1", "box", "sh", "-c", "while :; do :; done").wants(124, "CPU time")
		ctl(t, c, "exec", "box", "sh", "-c", "kill -TERM $$").wants(143, "SIGTERM")
		ctl(t, c, "exec", "box", "sh", "-c", "kill -35 $$").wants(163, "SIG35")
		for _, flags := range []string{"--timeout=1h", "-i", "-t"} {
			ctl(t, c, "exec", flags, "box", "no-such-tool").wants(127, "start_failed")
		}
		ctl(t, c, "exec", "-w", "/nowhere", "box", "true").wants(127, "/nowhere")
		ctl(t, c, "exec", "absent", "true").wants(125, `"absent"`, "not_found")
		if own := ctl(t, c, "exec", "box", "sh", "-c", "exit 137").wants(137); own.stderr != "" {
			t.Errorf("a program's own 137 was explained as %q", own.stderr)
		}
	})

	check("takes our flags around the id, and leaves the program its own", func(t *testing.T, c *rig.Caller, _ rig.Box) {
		command := c.Ctl("exec", "-e", "A=1,2=3", "box", "--env", "PASSED", "-w", "/tmp", "sh", "-c", `echo "$A $PASSED $PWD $*"`, "sh", "--json", "--", "-i")
		command.Env = append(command.Env, "PASSED=from the host")
		finish(t, command).prints("1,2=3 from the host /tmp --json -- -i\n")
	})

	check("reads stdin only when asked", func(t *testing.T, c *rig.Caller, _ rig.Box) {
		for _, flags := range []string{"--timeout=1h", "-t"} {
			command := c.Ctl("exec", flags, "box", "sh", "-c", `read x; printf "rc=$?"`)
			command.Stdin = idlePipe(t)
			finish(t, command).prints("rc=1")
		}
	})

	check("streams stdin whole", func(t *testing.T, c *rig.Caller, _ rig.Box) {
		input := make([]byte, 2<<20)
		_, _ = rand.Read(input)
		command := c.Ctl("exec", "-i", "box", "cat")
		command.Stdin = strings.NewReader(string(input))
		finish(t, command).prints(string(input))
	})

	check("ends with a program that leaves its input unread", func(t *testing.T, c *rig.Caller, _ rig.Box) {
		zeros, err := os.Open("/dev/zero")
		rig.Check(t, err)
		defer zeros.Close()
		for _, stdin := range []*os.File{zeros, idlePipe(t)} {
			command := c.Ctl("exec", "-i", "box", "echo", "done")
			command.Stdin = stdin
			finish(t, command).prints("done\n")
		}
	})

	check("does not pass a failed read off as the end of input", func(t *testing.T, c *rig.Caller, _ rig.Box) {
		dir, err := os.Open(t.TempDir())
		rig.Check(t, err)
		defer dir.Close()
		for _, flags := range []string{"-i", "-it"} {
			command := c.Ctl("exec", flags, "box", "cat")
			command.Stdin = dir
			finish(t, command).wants(125, "is a directory")
		}
	})

	check("takes a quiet program along when it is killed with input unread", func(t *testing.T, c *rig.Caller, box rig.Box) {
		for _, flags := range []string{"-i", "-it"} {
			reader, writer, err := os.Pipe()
			rig.Check(t, err)
			command := c.Ctl("exec", flags, "box", "sh", "-c", "stty -echo 2>/dev/null; echo $$; exec sleep 600")
			command.Stdin = reader
			running := start(t, command)
			pid := running.line()
			// Until a write stalls, which means that every buffer on the way is full.
			for lines := []byte(strings.Repeat("y\n", 16<<10)); err == nil; {
				rig.Check(t, writer.SetWriteDeadline(time.Now().Add(500*time.Millisecond)))
				_, err = writer.Write(lines)
			}
			rig.Check(t, errors.Join(running.Process.Kill(), reader.Close(), writer.Close()))
			awaitDead(t, box, pid)
		}
	})

	check("ends a terminal's input whether or not its last line is whole", func(t *testing.T, c *rig.Caller, _ rig.Box) {
		for input, count := range map[string]string{"one\ntwo\n": "8", "one\ntwo": "7"} {
			command := c.Ctl("exec", "-it", "box", "sh", "-c", `test -t 0 && echo "count=$(wc -c)"`)
			command.Stdin = strings.NewReader(input)
			rig.WantText(t, finish(t, command).wants(0).stdout, "count="+count)
		}
	})

	check("prints a result as JSON", func(t *testing.T, c *rig.Caller, _ rig.Box) {
		for flags, want := range map[string]string{"--timeout=1h": "out", "-i": "in out"} {
			command := c.Ctl("exec", "--json", flags, "box", "sh", "-c", "cat; printf out; printf err >&2; exit 4")
			command.Stdin = strings.NewReader("in ")
			if result := decode[api.Result](finish(t, command).wants(4)); result.Stdout != want || result.Stderr != "err" {
				t.Errorf("with %s, the result is %+v", flags, result)
			}
		}
	})

	check("shell reads a script from a pipe", func(t *testing.T, c *rig.Caller, _ rig.Box) {
		command := c.Ctl("shell", "box")
		command.Stdin = strings.NewReader("echo ${BASH_VERSION:+bash}")
		finish(t, command).prints("bash\n")
	})

	check("dies of a signal or a closed pipe, and takes the program along", func(t *testing.T, c *rig.Caller, box rig.Box) {
		for _, flags := range []string{"--timeout=1h", "-i", "-t"} {
			for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL, syscall.SIGPIPE} {
				command := c.Ctl("exec", flags, "box", "sh", "-c", "trap '' INT TERM HUP; while :; do echo $$; sleep 0.05; done")
				command.Stdin = idlePipe(t)
				running := start(t, command)
				pid := running.line()
				if signal == syscall.SIGPIPE {
					rig.Check(t, running.stdout.Close())
				} else {
					rig.Check(t, running.Process.Signal(signal))
				}
				if status := await(t, command); status.Signal() != signal || running.stderr.Len() > 0 {
					t.Errorf("with %s, %v gave %s and %q, want a silent death by it", flags, signal, command.ProcessState, running.stderr)
				}
				awaitDead(t, box, pid)
			}
		}
	})
}

func TestExecNeverReportsSuccessForASandboxThatWasLost(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	for want, end := range map[string]func(id string){
		"sandbox_lost": func(id string) { _, _ = d.Delete(t.Context(), id) },
		"broke":        func(string) { d.Kill(); d.Launch() },
	} {
		box := d.Box(api.Spec{})
		running := start(t, d.Ctl("exec", box.ID, "sh", "-c", "echo up; sleep 600"))
		running.line()
		if end(box.ID); await(t, running.Cmd).ExitStatus() != 125 {
			t.Errorf("sandboxctl ended with %s, want 125", running.ProcessState)
		}
		rig.WantText(t, running.stderr.String(), want)
	}
}
