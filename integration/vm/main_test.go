//go:build vm

// Package vm_test covers the installed package under real systemd, cgroup v2
// and AppArmor. `make test-vm` runs it as root in a throw-away guest. The tests
// share the one service, so none is parallel.
package vm_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/client/places"
	"github.com/sandboxd/sandboxd/integration/rig"
)

const (
	service    = "sandboxd.service"
	socket     = "sandboxd.socket"
	configPath = "/etc/sandboxd/config.yaml"
	noPool     = "profiles: {default: {pool: 0}}"
	// patience is longer than the rig's, since the guest's CPU is emulated.
	patience = 5 * time.Minute
)

func TestMain(m *testing.M) {
	if os.Getenv("SANDBOXD_DEB") == "" {
		fmt.Fprintln(os.Stderr, "These tests add users, restart Docker and remove the package. Run them with `make test-vm`.")
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	return rig.Output(t, exec.Command(program, args...))
}

func property(t *testing.T, unit, name string) string {
	t.Helper()
	return run(t, "systemctl", "show", "--value", "--property", name, unit)
}

func journal(t *testing.T, matches ...string) string {
	t.Helper()
	return run(t, "journalctl", append([]string{"--no-pager", "--quiet", "--output", "cat"}, matches...)...)
}

func await(t *testing.T, what string, met func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !met(); time.Sleep(500 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// connect returns a client that has no connection yet.
func connect(t *testing.T) *client.Client {
	c := client.New(places.SystemSocket)
	t.Cleanup(c.Close)
	return c
}

// serve has the service run with the configuration.
func serve(t *testing.T, config string) *client.Client {
	t.Helper()
	rig.Check(t, os.WriteFile(configPath, []byte(config), 0o644))
	if property(t, service, "ActiveState") != "active" {
		run(t, "systemctl", "start", service)
		return connect(t)
	}
	reloads := func() int { return strings.Count(journal(t, "--unit", service), "configuration reloaded") }
	before := reloads()
	run(t, "systemctl", "reload", service)
	await(t, "the daemon has reloaded", func() bool { return reloads() > before })
	return connect(t)
}

type box struct {
	api.Sandbox
	t *testing.T
}

func create(t *testing.T, spec api.Spec) box {
	t.Helper()
	sandbox, err := connect(t).Create(bounded(t), spec)
	rig.Check(t, err)
	t.Cleanup(func() {
		if property(t, service, "ActiveState") == "active" {
			_, _ = connect(t).Delete(context.Background(), sandbox.ID)
		}
	})
	return box{sandbox, t}
}

func (b box) exec(command api.Command) api.Result {
	b.t.Helper()
	result, err := connect(b.t).Exec(bounded(b.t), b.ID, command)
	rig.Check(b.t, err)
	return result
}

func (b box) shell(script string) api.Result {
	b.t.Helper()
	return b.exec(api.Command{Shell: script})
}

func (b box) want(script, want string) {
	b.t.Helper()
	result := b.shell(script)
	if rig.WantExit(b.t, result, 0); strings.TrimSpace(result.Stdout) != want {
		b.t.Fatalf("%s\nprinted %q, want %q", script, result.Stdout, want)
	}
}

// awaitGone returns the sandbox's last record, once Docker and the state directory hold nothing of it.
func (b box) awaitGone() (last api.Sandbox) {
	b.t.Helper()
	await(b.t, "the sandbox is gone", func() bool {
		var err error
		last, err = connect(b.t).Get(bounded(b.t), b.ID)
		return err == nil && last.State == api.StateGone
	})
	b.wantNoTrace()
	return last
}

func (b box) wantNoTrace() {
	b.t.Helper()
	if left := rig.Docker(b.t, "ps", "--all", "--quiet", "--filter", "label=sandboxd.sandbox="+b.ID); left != "" {
		b.t.Errorf("the container %s is left", left)
	}
	if left := run(b.t, "find", places.SystemState, "-name", "*"+b.ID+"*"); left != "" {
		b.t.Errorf("files are left: %s", left)
	}
}
