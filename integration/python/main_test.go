//go:build integration

// Package python_test runs the Python client, its tests and its manual against real daemons.
package python_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// config is what client/python/tests/daemon and the examples in docs/python.md expect.
const config = `
quotas: {sandboxes_per_tenant: 1, disk_floor: 16MiB}
profiles:
  default:
    pool: 0
    network: {allow: [api.test, api.example.com, 203.0.113.0/24]}
  reused: {pool: 1, reuse: owner}
  dev: {pool: 0, max_limits: {disk: 2GiB}, disk_quota: policed, allow_root: true, allow_debug: true}
kinds:
  greet: {command: [echo, hello], positionals: [name]}
  nap: {command: [sleep, "600"], grace: 1s}
`

func inCheckout(t *testing.T, path string) string {
	t.Helper()
	absolute, err := filepath.Abs(filepath.Join("../..", path))
	rig.Check(t, err)
	return absolute
}

var setUp = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("../../scripts/python", "-c", "import flit_core, httpx, pip, pytest").CombinedOutput()
})

// command returns a program that finds the daemon, and is killed if it takes far too long.
func command(t *testing.T, d *rig.Daemon, program string, args ...string) *exec.Cmd {
	t.Helper()
	if out, err := setUp(); err != nil {
		t.Skipf("needs Python's packages: %s", out)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 5*rig.Patience)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = slices.Concat(os.Environ(), d.Variables, []string{"PYTHONPATH="})
	return cmd
}

// python returns an interpreter that imports the client and the stand-ins from the checkout.
func python(t *testing.T, d *rig.Daemon, args ...string) *exec.Cmd {
	t.Helper()
	cmd := command(t, d, inCheckout(t, "scripts/python"), args...)
	cmd.Env = append(cmd.Env, "PYTHONPATH="+inCheckout(t, "client/python/src")+":"+inCheckout(t, "client/python/tests/stand_ins"))
	return cmd
}
