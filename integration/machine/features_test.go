//go:build integration

package machine_test

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// rootByDefault gives root and a disk to every request.
func rootByDefault(t *testing.T, profile string) *rig.Daemon {
	return rig.Start(t, rig.Options{Config: `
quotas: {disk_floor: 16MiB}
kinds: {write: {command: [sh, -c, 'cp "$0" /etc/input && echo $(id -un) $(cat /etc/input)', "{input}"]}}
profiles:
  default: {images: [sandboxd/data], limits: {disk: 256MiB}, disk_quota: policed, allow_root: true, user: root, ` + profile + `}`})
}

func TestKernelsJobsSnapshotsAndTerminalsWorkAsRoot(t *testing.T) {
	t.Parallel()
	d := rootByDefault(t, "pool: 0")

	t.Run("a kernel", func(t *testing.T) {
		t.Parallel()
		box := d.In(t).Box(api.Spec{Image: "sandboxd/data"})
		_, err := d.Cell(t.Context(), box.ID, api.Cell{Content: "import os; n = open('/etc/mine', 'w').write('text')"})
		rig.Check(t, err)
		result, err := d.Cell(t.Context(), box.ID, api.Cell{Content: "print(n, os.getuid())"})
		rig.Check(t, err)
		if !slices.Equal(result.Result, []string{"4 0"}) {
			t.Errorf("the cell gave %+v", result)
		}
	})
	t.Run("a job", func(t *testing.T) {
		t.Parallel()
		job, err := d.SubmitJob(t.Context(), api.JobSpec{Kind: "write", Input: []byte("7")})
		rig.Check(t, err)
		var log strings.Builder
		job, err = d.WaitJob(t.Context(), job.ID, &log)
		rig.Check(t, err)
		if job.State != api.JobSucceeded || log.String() != "root 7\n" {
			t.Errorf("the job is %+v, and its log %q", job, log.String())
		}
	})
	t.Run("a snapshot", func(t *testing.T) {
		t.Parallel()
		box := d.In(t).Box(api.Spec{})
		box.Out("git init -q .; echo root >a")
		box.As("sandbox").Out("umask 77; mkdir private; echo sandbox >private/b")
		saved, err := d.Snapshot(t.Context(), box.ID, api.SnapshotSpec{Pointer: "local-snapshot://work"})
		rig.Check(t, err)
		for _, user := range []string{api.UserRoot, api.UserSandbox} {
			restored := d.In(t).Box(api.Spec{User: user, Snapshot: saved.Pointer})
			restored.Want("cat a private/b; stat -c '%U %a' private/b; git status --short | wc -l", "root\nsandbox\n"+user+" 600\n2")
			restored.As(map[string]string{api.UserRoot: "sandbox"}[user]).Out("touch new")
		}
	})
	t.Run("terminals", func(t *testing.T) {
		t.Parallel()
		box := d.In(t).Box(api.Spec{})
		for _, user := range []string{"root", "nobody"} {
			command := api.Command{User: user, Shell: `read word <` + rig.ByRuntime("/dev/tty", "$(tty)") + `; echo $word $(find $(tty) -printf %u) $(stty size) >$(tty)`}
			process, err := d.StartProcess(t.Context(), box.ID, api.ProcessSpec{TTY: true, Rows: 30, Cols: 100, Command: command})
			rig.Check(t, err)
			terminal, err := d.Attach(t.Context(), box.ID, process.ID, 0)
			rig.Check(t, err)
			_, err = io.WriteString(terminal, "typed\n")
			rig.Check(t, err)
			shown, err := io.ReadAll(terminal)
			rig.Check(t, err)
			_ = terminal.Close()
			rig.WantText(t, string(shown), "typed "+user+" 30 100")
		}
	})
	t.Run("a script too long for an argument", func(t *testing.T) {
		t.Parallel()
		d.In(t).Box(api.Spec{}).As("nobody").Want("#"+strings.Repeat("x", 200<<10)+"\nid -un", "nobody")
	})
}

func TestThePoolKeepsRootSandboxesAndTheirInterpretersWarm(t *testing.T) {
	t.Parallel()
	d := rootByDefault(t, "pool: 1, python: {warm: interpreter, imports: [wave]}")
	const cell = `import os, sys
print('wave' in sys.modules, os.getuid(), os.environ['HOME'], os.path.exists('/tmp/used'))
open('/tmp/used', 'w').close()`

	for _, c := range []struct{ user, want string }{
		{"", "True 0 /root False"}, {api.UserSandbox, "False 65532 /home/sandbox False"}, {api.UserRoot, "True 0 /root False"},
	} {
		d.AwaitPool(1)
		result, err := d.RunCell(t.Context(), api.CellRun{Cell: api.Cell{Content: cell}, Sandbox: api.Spec{User: c.user}})
		rig.Check(t, err)
		if !slices.Equal(result.Result, []string{c.want}) {
			t.Errorf("as %q the cell gave %+v, want %s", c.user, result, c.want)
		}
	}
}

func needLandlock(t *testing.T, d *rig.Daemon) {
	t.Helper()
	info, err := d.Info(t.Context())
	rig.Check(t, err)
	if info.Host.LandlockABI == 0 {
		t.Skip("needs Landlock")
	}
}

func TestLandlockAndTheOOMScoreHoldAcrossAChangeOfUser(t *testing.T) {
	t.Parallel()
	d := rootByDefault(t, "pool: 0, filesystem: {read_only: [/usr, /etc, /proc], read_write: [/workspace, /tmp, /dev/null], landlock: hard_requirement}")
	needLandlock(t, d)
	box := d.Box(api.Spec{})
	// Anyone could write in /var/tmp without Landlock.
	const script = `sh -c 'touch $(id -un) && ! touch /var/tmp/a 2>/dev/null && cat /proc/self/oom_score_adj'`

	box.Want(script, "1000")
	box.As("sandbox").Want(script, "1000")
	box.Want("sudo -u sandbox "+script, "1000")
	box.Want("su sandbox <<'END'\n"+script+"\nEND", "1000")
	for _, user := range []string{"root", "sandbox"} {
		if status, reply := d.Raw("PUT", "/v1/sandboxes/"+box.ID+"/files?path=/var/tmp/a&user="+user, "text"); status != http.StatusForbidden {
			t.Errorf("a write as %s gave %d: %s", user, status, reply)
		}
	}
}
