//go:build integration

package cli_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// startMachines has a default profile that grants every freedom, and gives none unasked.
func startMachines(t *testing.T) *rig.Daemon {
	t.Parallel()
	return rig.Start(t, rig.Options{Config: `
quotas: {disk_floor: 16MiB}
profiles:
  default: {pool: 0, max_limits: {disk: 1GiB}, disk_quota: policed, allow_root: true, allow_debug: true}
  locked: {pool: 0}
`})
}

func wantMatch(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("nothing matches %q in:\n%s", pattern, text)
		}
	}
}

func TestARootSandboxIsMadeShownAndUsedAsAnyUser(t *testing.T) {
	d := startMachines(t)
	c := d.Caller
	quota := string(d.DiskQuota())
	ctl(t, c, "create", "--name=box", "--disk=64m", "--as=root", "--debug", "--tmp-size=1m", "--workspace-size=2m").wants(0)
	ctl(t, c, "exec", "box", "sh", "-c", "useradd -m ann && chmod 700 /root && head -c 8M /dev/zero >/root/secret").prints("")
	ctl(t, c, "exec", "box", "sh", "-c", "df -k --output=size /tmp /workspace | xargs").prints("1K-blocks 1024 2048\n")

	ctl(t, c, "exec", "--as=ann", "box", "whoami").prints("ann\n")
	ctl(t, c, "exec", "box", "--as=ann", "-t", "whoami").prints("ann\r\n")
	ctl(t, c, "exec", "--as=bob", "box", "whoami").wants(125, `no user "bob"`)
	shell := c.Ctl("shell", "--as=ann", "box")
	shell.Stdin = strings.NewReader("whoami")
	finish(t, shell).prints("ann\n")

	dir := hostTree(t, map[string]string{"a": "a"})
	ctl(t, c, "cp", "--as=ann", dir, "box:/home/ann/tree").prints("")
	ctl(t, c, "cp", "--as=ann", dir+"/a", "box:/home/ann/").prints("")
	ctl(t, c, "exec", "box", "find", "/home/ann/tree/a", "/home/ann/a", "-printf", `%u\n`).prints("ann\nann\n")
	ctl(t, c, "cp", "--as=ann", "box:/root/secret", dir).wants(125, "permission_denied")

	rig.Eventually(t, "ls shows the disk's use", func() bool {
		return regexp.MustCompile(`(?s) DISK .* 8(\.\d+)?MiB/64MiB `).MatchString(ctl(t, c, "ls").stdout)
	})
	wantMatch(t, ctl(t, c, "attest", "box").wants(0).stdout, "Disk: 64MiB, "+quota, "Root: .*CHOWN", "Debug: ")
	wantMatch(t, ctl(t, c, "info").wants(0).stdout, quota,
		`(?s)PROFILE default.*--disk +none +1GiB\n.*--as +sandbox +sandbox, root\n--debug +no +yes\n.*`+
			`PROFILE locked.*--disk +none +none\n.*--as +sandbox +sandbox\n--debug +no +no\n`)
	if info := decode[api.Info](ctl(t, c, "info", "--json")); len(info.Profiles) != 2 {
		t.Errorf("info --json gave %+v", info)
	}
}

func TestTheGoClientPassesItsUserOnEveryFileCall(t *testing.T) {
	d := startMachines(t)
	ctx := t.Context()
	box := d.Box(api.Spec{User: api.UserRoot, Limits: api.Limits{DiskBytes: 64 << 20}})
	box.Out("chmod 700 /root && touch /root/secret")
	nobody := d.Client.As("nobody")
	failure := func(_ any, err error) error { return err }

	for _, err := range []error{
		failure(nobody.ReadFile(ctx, box.ID, "/root/secret", client.ReadOptions{})),
		failure(nobody.WriteFile(ctx, box.ID, "/root/new", "", strings.NewReader("x"))),
		nobody.Remove(ctx, box.ID, "/root/secret", false),
		failure(nobody.Stat(ctx, box.ID, "/root/secret")),
		failure(nobody.ReadDir(ctx, box.ID, "/root")),
		failure(nobody.Download(ctx, box.ID, "/root", t.TempDir())),
		failure(nobody.Upload(ctx, box.ID, t.TempDir(), "/root/copy")),
	} {
		_ = rig.WantError(t, err, api.CodePermissionDenied)
	}
	if found, err := nobody.Glob(ctx, box.ID, "/root/secr*"); err != nil || len(found) > 0 {
		t.Errorf("Glob() = %v, %v, want no match", found, err)
	}
	if result, err := nobody.Exec(ctx, box.ID, api.Command{Shell: "whoami", User: "daemon"}); err != nil || result.Stdout != "daemon\n" {
		t.Errorf("a command with a user of its own printed %q (%v)", result.Stdout, err)
	}
	_ = rig.WantError(t, failure(nobody.Cell(ctx, box.ID, api.Cell{Content: "1"})), api.CodeInvalidRequest, "without As")
}

func TestRunTakesAnyUserAndCollectsMoreThanItsMemory(t *testing.T) {
	c := startMachines(t).Caller
	out := t.TempDir()

	ctl(t, c, "run", "--disk=64m", "--as=nobody", "whoami").prints("nobody\n")
	ctl(t, c, "run", "--disk=64m", "--as=nobody", "-w/tmp", "--copy", hostTree(t, map[string]string{"a": "a"}), "find", "a", "-printf", `%u\n`).prints("nobody\n")
	ctl(t, c, "run", "--as=nobody", "whoami").wants(125, "root needs a disk", "--as nobody asks for a root sandbox")
	ctl(t, c, "run", "--disk=256m", "--memory=64m", "--as=root", "--collect=big", "--out", out, "truncate", "-s80M", "big").prints("")
	if info, err := os.Stat(filepath.Join(out, "big")); err != nil || info.Size() != 80<<20 {
		t.Errorf("the collected file is %v (%v)", info, err)
	}
	cell := filepath.Join(hostTree(t, map[string]string{"cell.py": "import os; print(os.getuid())"}), "cell.py")
	ctl(t, c, "cell", "--disk=64m", "--as=root", cell).prints("0\n")

	// A hard quota fails the write, and a policed one ends the wait.
	full := ctl(t, c, "run", "--disk=16m", "sh", "-c", "head -c 64M /dev/zero >big && sleep 1000")
	rig.WantText(t, full.stderr, "the sandbox hit its disk limit", "a larger --disk")
}

func TestAFailureForWantOfRootSaysHowToAskForIt(t *testing.T) {
	d := startMachines(t)
	disk := api.Limits{DiskBytes: 64 << 20}
	d.Box(api.Spec{Name: "plain"})
	d.Box(api.Spec{Name: "disk", Limits: disk})
	d.Box(api.Spec{Name: "root", Limits: disk, User: api.UserRoot})
	const permits = `, but the profile "default" permits root on a disk; `

	for _, c := range []struct {
		line   string
		status int
		advice string // none if empty
	}{
		{"run|touch|/var/tmp/a", 1, "and its home" + permits + "run it again with --as root --disk SIZE\n"},
		{"run|--profile=locked|sudo|true", 127, "until an admin sets its allow_root and max_limits.disk"},
		{"exec|plain|sh|-c|sudo true", 127, "no root user" + permits + "create one with --as root --disk SIZE\n"},
		{"exec|disk|dpkg|--purge|git", 2, "no root user" + permits + "create one with --as root\n"},

		{"exec|plain|sh|-c|touch /etc/a; true", 0, ""},
		{"exec|disk|sh|-c|echo Read-only file system; false", 1, ""},
		{"exec|--as=nobody|root|dpkg|--purge|git", 2, ""},
	} {
		ended := ctl(t, d.Caller, strings.Split(c.line, "|")...).wants(c.status, c.advice)
		if c.advice == "" && strings.Contains(ended.stderr, "sandboxctl:") {
			t.Errorf("%s printed %q", c.line, ended.stderr)
		}
	}
	ctl(t, d.Caller, "run", "--as", "root", "--disk", "64m", "sudo", "touch", "/etc/a").prints("")
}
