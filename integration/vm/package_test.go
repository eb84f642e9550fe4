//go:build vm

package vm_test

import (
	"errors"
	"io/fs"
	"os"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client/places"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestAnUpgradeRestartsNothingUntilTheAdminDoes(t *testing.T) {
	b, pid := busy(t), property(t, service, "MainPID")

	rig.WantText(t, run(t, "dpkg", "--install", os.Getenv("SANDBOXD_DEB")), "sandboxctl drain --wait")

	if now := property(t, service, "MainPID"); now != pid || !workloadRuns() {
		t.Fatalf("the daemon's pid went from %s to %s, or the workload died", pid, now)
	}
	if config, err := os.ReadFile(configPath); err != nil || string(config) != noPool {
		t.Errorf("the configuration is now %q, %v", config, err)
	}
	rig.WantText(t, run(t, "sandboxctl", "run", "--", "echo", "old daemon"), "old daemon")
	_, err := connect(t).Delete(bounded(t), b.ID)
	rig.Check(t, err)

	run(t, "sandboxctl", "drain", "--wait")
	b.wantDead()
	run(t, "systemctl", "restart", service)

	create(t, api.Spec{}).want("echo new daemon", "new daemon")
}

func TestRemovalLeavesNoSandboxAndAPurgeNoState(t *testing.T) {
	b := busy(t)
	defer run(t, "dpkg", "--install", os.Getenv("SANDBOXD_DEB")) // for the tests that follow
	wantMissing := func(paths ...string) {
		t.Helper()
		for _, path := range paths {
			if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%s is left (%v)", path, err)
			}
		}
	}

	run(t, "dpkg", "--remove", "sandboxd")

	b.wantDead()
	wantMissing(places.SystemSocket, "/usr/bin/sandboxd", "/etc/systemd/system/sockets.target.wants/"+socket)
	run(t, "test", "-s", places.SystemState+"/registry.db")

	run(t, "dpkg", "--purge", "sandboxd")

	wantMissing(places.SystemState, configPath)
}
