//go:build integration

// Package service_test covers what an admin relies on: tenancy, quotas, events,
// the state directory, the daemon's side of systemd, and installing.
package service_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// Ids that need no account.
const (
	alice, bob       = 61001, 61002
	users, operators = 62001, 62002
)

// wantFailure runs a host program that must exit with 1 and say each of the words.
func wantFailure(t *testing.T, command *exec.Cmd, words ...string) {
	t.Helper()
	out, err := command.CombinedOutput()
	if command.ProcessState.ExitCode() != 1 {
		t.Errorf("%s: %v, want exit status 1\n%s", command, err, out)
	}
	rig.WantText(t, string(out), words...)
}
