//go:build integration

package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestRun(t *testing.T) {
	check := sharing(t)

	check("streams the output and exits as the program did", func(t *testing.T, c *rig.Caller, _ rig.Box) {
		command := c.Ctl("run", "--env", "A=b", "sh", "-c", `cat; echo "$A"; echo err >&2; exit 7`)
		command.Stdin = idlePipe(t)
		if got := finish(t, command).wants(7); got.stdout != "b\n" || got.stderr != "err\n" {
			t.Errorf("the streams were %q and %q", got.stdout, got.stderr)
		}
	})

	check("names the memory limit", func(t *testing.T, c *rig.Caller, _ rig.Box) {
		// The hog starts only once the kernel has confirmed the limit.
		// gVisor shows none, and the agent keeps the one in its arguments.
		where := rig.ByRuntime("/sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes", "-z /proc/1/cmdline")
		script := `grep -qsx 134217728 ` + where + ` && exec python3 -c 'b"x" * 2**29'`
		got := ctl(t, c, "run", "--json", "--memory", "128m", "--", "sh", "-c", script).wants(137, "128MiB", "oom_killed")
		if result := decode[api.Result](got); result.Outcome != api.OutcomeOOMKilled || result.PolicyHash == "" {
			t.Errorf("the result is %+v", result)
		}
	})

	check("restores, copies, feeds and collects in one go", func(t *testing.T, c *rig.Caller, _ rig.Box) {
		const pointer = "local-snapshot://base"
		ctl(t, c, "snapshot", "save", hostTree(t, map[string]string{"base": "1", "both": "old"}), pointer).prints(pointer + "\n")
		source, out := hostTree(t, map[string]string{".hidden": "2", "both": "3", "a dir/ü": "4"}), filepath.Join(t.TempDir(), "new/out")
		command := c.Ctl("run", "--snapshot", pointer, "--copy", source, "--workdir", "/workspace/w", "-i", "--json",
			"--collect", "dist/**", "--collect", "**/all", "--collect", "*.absent", "--out", out, "--",
			"sh", "-c", `mkdir -p dist/bin; cat base .hidden both 'a dir/ü' - >dist/all; head -c 40M /dev/zero >dist/bin/big; chmod 4755 dist/bin/big; exit 2`)
		command.Stdin = strings.NewReader("5")
		result := decode[api.Result](finish(t, command).wants(2, `no file matches "*.absent"`))
		wantFile(t, out+"/dist/all", "12345")
		if info, err := os.Stat(out + "/dist/bin/big"); err != nil || info.Size() != 40<<20 || info.Mode()&(os.ModeSetuid|0o100) != 0o100 {
			t.Errorf("the big file is %v (%v), want 40 MiB, executable and not setuid", info, err)
		}
		if len(result.Artifacts) != 2 || result.Cleanup == nil || result.SandboxAlive {
			t.Errorf("the result is %+v, want two artifacts and a cleanup", result)
		}
	})

	check("collects nothing from outside, and to nowhere outside", func(t *testing.T, c *rig.Caller, _ rig.Box) {
		out, elsewhere := t.TempDir(), t.TempDir()
		rig.Check(t, os.Symlink(elsewhere+"/file", out+"/file"))
		rig.Check(t, os.Symlink(elsewhere, out+"/zdir"))
		got := ctl(t, c, "run", "--collect", "**", "--out", out, "--", "bash", "-c",
			`echo new >file; ln -s /etc/passwd $'link\e[2J\nx'; mkfifo pipe; truncate -s 1T sparse; mkdir zdir; echo x >zdir/x`)
		got.wants(125, `skipped link\x1b[2J\nx: `, "skipped pipe: ", "skipped sparse: ", "zdir/x")
		wantFile(t, out+"/file", "new\n")
		wantEmpty(t, elsewhere)
	})

	check("refuses a mistake before the program runs", func(t *testing.T, c *rig.Caller, _ rig.Box) {
		file := hostTree(t, map[string]string{"file": ""}) + "/file"
		for word, flags := range map[string][]string{
			"no such file":       {"--copy", file + ".absent"},
			"--copy":             {"--copy", file},
			"unclosed":           {"--collect", "[", "--out", t.TempDir()},
			"--out":              {"--collect", "*", "--out", file},
			"snapshot_not_found": {"--snapshot", "local-snapshot://absent"},
			"forbidden":          {"--allow", "pkg.test"},
			"memory":             {"--memory", "1TB"},
		} {
			if got := ctl(t, c, append(append([]string{"run"}, flags...), "echo", "ran")...).wants(125, word); got.stdout != "" {
				t.Errorf("with %q, the program ran", flags)
			}
		}
	})
}

func TestAKilledRunLeavesNothing(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	for _, flags := range []string{"--timeout=1h", "-i", "-t", "--copy=" + t.TempDir()} {
		running := start(t, d.Ctl("run", flags, "sh", "-c", "echo up; sleep 600"))
		running.line()
		rig.Check(t, running.Process.Kill())
	}
	d.AwaitNoContainers()
	all, err := d.List(t.Context(), client.ListOptions{All: true})
	if rig.Check(t, err); len(all) != 4 {
		t.Fatalf("%d sandboxes were made, want 4", len(all))
	}
	for _, sandbox := range all {
		if sandbox.EndReason != api.EndUntethered {
			t.Errorf("a sandbox ended as %q, want untethered", sandbox.EndReason)
		}
	}
}
