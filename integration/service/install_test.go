//go:build integration

package service_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

const checkout = "../.."

// wantItRuns starts the daemon in bin from an empty directory, and runs a command through its sandboxctl.
func wantItRuns(t *testing.T, bin string) {
	t.Helper()
	away := rig.Dir(t)
	rig.Check(t, os.WriteFile(away+"/config.yaml", []byte(rig.NoPool), 0o644))
	program := func(name string, args ...string) *exec.Cmd {
		command := exec.Command(filepath.Join(bin, name), append([]string{"--socket", away + "/sock"}, args...)...)
		command.Dir = away
		return command
	}
	daemon := program("sandboxd", "--config", "config.yaml", "--state-dir", "state")
	rig.Background(t, daemon)
	rig.Eventually(t, "the daemon serves", func() bool { return program("sandboxctl", "ls").Run() == nil })

	if got := rig.Output(t, program("sandboxctl", "run", "--", "whoami")); got != "sandbox" {
		t.Errorf("the command printed %q", got)
	}
	rig.Check(t, daemon.Process.Signal(syscall.SIGTERM))
	rig.Check(t, daemon.Wait())
}

func filesUnder(t *testing.T, dir string) (names []string) {
	t.Helper()
	rig.Check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	return names
}

func TestMakeInstallAndThePackageRunAwayFromTheCheckout(t *testing.T) {
	t.Parallel()
	rig.NeedTool(t, "make", "dpkg-deb", "groff")
	// A copy, so that the checkout's bin/ and dist/ stay as they are. It holds the
	// programs that are already built, and --old-file keeps make from building them.
	source, root := rig.Dir(t), rig.Dir(t)
	rig.Output(t, exec.Command("cp", "-r", checkout+"/Makefile", checkout+"/scripts", checkout+"/docs", checkout+"/systemd", source))
	rig.Output(t, exec.Command("cp", "-r", rig.Program("."), source+"/bin"))
	makeTarget := func(target string) {
		rig.Output(t, exec.Command("make", "-C", source, "--old-file=build", target, "DESTDIR="+root, "PREFIX=/opt/sbx", "VERSION=v1.2.0-rc1"))
	}

	makeTarget("install")

	installed := filesUnder(t, root)
	for _, name := range []string{
		"bin/sandboxd-build-image", "lib/systemd/system/sandboxd.socket", "lib/sysusers.d/sandboxd.conf", "share/bash-completion/completions/sandboxctl",
		"share/man/man1/sandboxctl.1.gz",
	} {
		if !slices.Contains(installed, "opt/sbx/"+name) {
			t.Errorf("%s is not among %v", name, installed)
		}
	}
	unit, err := os.ReadFile(root + "/opt/sbx/lib/systemd/system/sandboxd.service")
	rig.Check(t, err)
	rig.WantText(t, string(unit), "ExecStart=/opt/sbx/bin/sandboxd\n", "ExecReload=/opt/sbx/bin/sandboxd ", "ExecStopPost=-/opt/sbx/bin/sandboxd ")
	rig.Output(t, exec.Command(root+"/opt/sbx/bin/sandboxd", "check-config", root+"/etc/sandboxd/config.yaml"))
	wantItRuns(t, root+"/opt/sbx/bin")

	rig.Check(t, os.WriteFile(root+"/etc/sandboxd/config.yaml", []byte("# edited"), 0o644))
	makeTarget("install")
	makeTarget("uninstall")

	if config, err := os.ReadFile(root + "/etc/sandboxd/config.yaml"); err != nil || string(config) != "# edited" || len(filesUnder(t, root)) != 1 {
		t.Errorf("left: %v, and the configuration %.20q, %v; want only the edited one", filesUnder(t, root), config, err)
	}

	makeTarget("deb")

	packages, err := filepath.Glob(source + "/dist/sandboxd_1.2.0~rc1_*.deb")
	if err != nil || len(packages) != 1 {
		t.Fatalf("packages = %v, %v", packages, err)
	}
	rig.Output(t, exec.Command("dpkg-deb", "--extract", packages[0], root))
	wantItRuns(t, root+"/usr/bin")
	wantManual(t, root+"/usr")
}

func TestGoInstallRunsAwayFromTheCheckout(t *testing.T) {
	t.Parallel()
	bin := rig.Dir(t)
	install := exec.Command("go", "install", "./cmd/...")
	install.Dir, install.Env = checkout, append(os.Environ(), "CGO_ENABLED=0", "GOBIN="+bin)

	rig.Output(t, install)

	wantItRuns(t, bin)
	rig.Check(t, os.Remove(bin+"/sandbox-agent"))
	wantFailure(t, exec.Command(bin+"/sandboxd", "--config", os.DevNull, "--socket", bin+"/sock", "--state-dir", bin+"/state"), "sandbox-agent must be installed beside")
}
