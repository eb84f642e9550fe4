//go:build integration

package cli_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func wantRows(t *testing.T, table string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)^" + pattern).MatchString(table) {
			t.Errorf("no row matches %q in:\n%s", pattern, table)
		}
	}
}

func TestDoctorTriesASandboxAndGivesTheFixForEachFailure(t *testing.T) {
	t.Parallel()
	proxy := rig.NewDockerProxy(t)
	d := rig.Start(t, rig.Options{DockerHost: proxy.Host})
	place, err := d.Socket(t.Context())
	rig.Check(t, err)
	wantRows(t, ctl(t, d.Caller, "doctor").wants(0).stdout, "socket +ok +"+regexp.QuoteMeta(place), "daemon +ok", "docker +ok", "seccomp +ok", "trial +ok")

	d.AwaitNoWitness()
	proxy.Down()
	defer proxy.Up()
	wantRows(t, ctl(t, d.Caller, "doctor").wants(1).stdout, "socket +ok", "docker +failed .*\n +fix: install and start Docker")
	if health := decode[api.Health](ctl(t, d.Caller, "doctor", "--json").wants(1)); health.Healthy || health.Checks[0].Name != "socket" {
		t.Errorf("the report is %+v", health)
	}
}

func TestASocketThatCannotBeUsedComesWithItsFix(t *testing.T) {
	rig.NeedSocket(t)
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	absent := filepath.Join(rig.Dir(t), "absent")
	ctl(t, d.Caller, "--socket", absent, "run", "true").wants(125, absent, "systemctl start sandboxd.socket")
	wantRows(t, ctl(t, d.Caller, "doctor", "--socket", absent).wants(1).stdout, "socket +failed .*no such file.*\n +fix: .*systemctl start sandboxd.socket")

	rig.Check(t, os.Chmod(d.SocketPath, 0))
	outsider := func(args ...string) ending {
		command := d.Ctl(args...)
		if os.Geteuid() == 0 { // whom no mode keeps out
			command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 54321, Gid: 54321}}
		}
		return finish(t, command)
	}
	outsider("ls").wants(125, "permission denied", "usermod -aG sandboxd")
	wantRows(t, outsider("doctor").wants(1).stdout, "socket +failed .*permission denied\n +fix: .*usermod -aG sandboxd")
}

func TestDrainWaitsForTheLastSandboxAndCanBeCancelled(t *testing.T) {
	t.Parallel()
	rig.NeedRoot(t)
	d := rig.Start(t, rig.Options{})
	c, box := d.Caller, d.Box(api.Spec{})
	ctl(t, d.As(54321, 54321), "drain").wants(125, "forbidden")

	overruled := start(t, d.Ctl("drain", "--wait"))
	rig.WantText(t, overruled.line(), "left: 1")
	rig.Eventually(t, "the wait has seen the cancel", func() bool {
		ctl(t, c, "drain", "--cancel").wants(0) // again, if it fell between the wait's look and its next count
		rig.Check(t, overruled.stdout.SetReadDeadline(time.Now().Add(time.Second)))
		_, err := overruled.lines.ReadByte()
		return errors.Is(err, io.EOF)
	})
	if await(t, overruled.Cmd).ExitStatus() != 125 {
		t.Errorf("a cancelled wait ended with %s, want 125", overruled.ProcessState)
	}

	waiting := start(t, d.Ctl("drain", "--wait"))
	rig.WantText(t, waiting.line(), "left: 1")
	ctl(t, c, "drain").prints("Draining. Sandboxes left: 1\n")
	ctl(t, c, "create").wants(125, "draining")
	wantRows(t, ctl(t, c, "doctor").wants(1).stdout, " +fix: sandboxctl drain --cancel")
	box.Want("echo alive", "alive")
	remove(t, c, box.ID)
	if rig.WantText(t, waiting.line(), "left: 0"); await(t, waiting.Cmd).ExitStatus() != 0 {
		t.Errorf("the wait ended with %s: %s", waiting.ProcessState, waiting.stderr)
	}

	ctl(t, c, "drain", "--cancel").wants(0)
	ctl(t, c, "run", "true").prints("")
}
