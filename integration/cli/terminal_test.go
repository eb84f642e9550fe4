//go:build integration

package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

// window is a real terminal of 100 by 30, in a tmux server of its own.
type window struct {
	t           *testing.T
	socket, dir string
}

// openWindow runs a script, and then prints its status and whether the terminal's settings are as before.
func openWindow(t *testing.T, c *rig.Caller, script string) window {
	t.Helper()
	dir := rig.Dir(t)
	w := window{t, filepath.Join(dir, "tmux"), dir}
	rig.Check(t, os.WriteFile(dir+"/script", []byte(`before=$(stty -g)
`+script+`
status=$?
[ "$(stty -g)" = "$before" ] && settings=restored || settings=changed
printf '\r\nstatus=%s %s\r\n' $status $settings
read -r _
`), 0o644))
	session := exec.Command("tmux", "-S", w.socket, "-f", "/dev/null", "new-session", "-d", "-x", "100", "-y", "30", "-c", dir, "bash", "script")
	session.Env = append(c.Ctl().Env, "PATH="+filepath.Dir(rig.Program("sandboxctl"))+":"+os.Getenv("PATH"))
	rig.Output(t, session)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the screen:\n%s", w.tmux("capture-pane", "-p"))
		}
		w.tmux("kill-server")
	})
	return w
}

func (w window) tmux(args ...string) string {
	w.t.Helper()
	return rig.Output(w.t, exec.Command("tmux", append([]string{"-S", w.socket}, args...)...))
}

func (w window) enter(line string) { w.tmux("send-keys", "-l", line+"\r") }

func (w window) shows(pattern string) bool {
	return regexp.MustCompile("(?m)" + pattern).MatchString(w.tmux("capture-pane", "-p"))
}

func (w window) await(pattern string) {
	w.t.Helper()
	rig.Eventually(w.t, "the screen shows "+pattern, func() bool { return w.shows(pattern) })
}

func TestOnATerminal(t *testing.T) {
	rig.NeedTool(t, "tmux")
	check := sharing(t)
	const prompt = `/workspace\$$`

	check("shell passes on Ctrl-C, a resize and the status, and restores the terminal", func(t *testing.T, c *rig.Caller, _ rig.Box) {
		w := openWindow(t, c, "sandboxctl shell box")
		w.await(prompt)
		w.enter("stty size")
		w.await(`^30 100$`)

		w.enter("sh -c 'echo sleeping; exec sleep 600'")
		w.await(`^sleeping$`)
		w.tmux("send-keys", "C-c")
		w.await(rig.ByRuntime(`\^C`, `^sleeping\s*`) + `\n.*` + prompt) // gVisor does not echo that key
		w.enter("echo interrupted=$?")
		w.await(`^interrupted=130$`)

		w.tmux("resize-window", "-x", "120", "-y", "40")
		w.enter(`until [ "$(stty size)" = "40 120" ]; do sleep 0.05; done; echo resized`)
		w.await(`^resized$`)
		w.enter("exit 5")
		w.await(`^status=5 restored$`)
	})

	check("run -it has its files and its terminal", func(t *testing.T, c *rig.Caller, _ rig.Box) {
		w := openWindow(t, c, `mkdir in; echo hello >in/greeting
sandboxctl run -it --copy in --collect answer --out out -- sh -c 'cat greeting; read -r name; echo "$name" >answer'`)
		w.await(`^hello$`)
		w.enter("world")
		w.await(`^status=0 restored$`)
		wantFile(t, w.dir+"/out/answer", "world\n")
	})

	check("the terminal is restored after a signal", func(t *testing.T, c *rig.Caller, _ rig.Box) {
		w := openWindow(t, c, `sh -c 'echo $$ >pid; exec sandboxctl shell box'`)
		w.await(prompt)
		text, err := os.ReadFile(w.dir + "/pid")
		rig.Check(t, err)
		pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
		rig.Check(t, err)
		rig.Check(t, syscall.Kill(pid, syscall.SIGTERM))
		w.await(`^status=143 restored$`)
	})

	check("the terminal is restored after a closed pipe", func(t *testing.T, c *rig.Caller, _ rig.Box) {
		openWindow(t, c, "set -o pipefail; sandboxctl exec -it box yes | head -n 1").await(`^status=141 restored$`)
	})

	check("the terminal is restored after a timeout", func(t *testing.T, c *rig.Caller, _ rig.Box) {
		openWindow(t, c, "sandboxctl exec -it --timeout 0.2 box sleep 600").await(`(?s)^sandboxctl: timed out.*^status=124 restored$`)
	})

	check("cp shows its progress, and clears it", func(t *testing.T, c *rig.Caller, box rig.Box) {
		w := openWindow(t, c, `{ printf 12345; until [ -e go ]; do sleep 0.05; done; } | sandboxctl cp /dev/stdin box:slow`)
		w.await(`^Copied 5B`)
		rig.Check(t, os.WriteFile(w.dir+"/go", nil, 0o644))
		if w.await(`^status=0 restored$`); w.shows("Copied") {
			t.Error("the progress line stayed")
		}
		box.Want("cat slow", "12345")
	})

	check("export does not pour a tar into it", func(t *testing.T, c *rig.Caller, _ rig.Box) {
		openWindow(t, c, "sandboxctl snapshot export local-snapshot://any").await(`(?s)redirect the tar.*^status=125`)
	})
}
