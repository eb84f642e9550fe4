//go:build integration

package hosts_test

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// This needs an engine whose filesystem nothing else writes to. On any other, only the refusal is tried.
func TestTheFloorEndsTheSandboxThatFillsTheHostWhateverItsQuota(t *testing.T) {
	const config = "{quotas: {disk_floor: %d}, profiles: {default: {pool: 0, limits: {disk: 1TiB}, disk_quota: policed}}}"
	d := rig.Start(t, rig.Options{Config: fmt.Sprintf(config, 1<<50)})
	_, err := d.Create(t.Context(), api.Spec{})
	rig.WantError(t, err, api.CodeQuotaExceeded, "quotas.disk_floor")
	if engine := os.Getenv("SANDBOXD_TEST_ENGINE"); engine != "btrfs" && engine != "ext4" {
		return
	}

	var filesystem unix.Statfs_t
	rig.Check(t, unix.Statfs(rig.Docker(t, "info", "--format", "{{.DockerRootDir}}"), &filesystem))
	d.Reload(fmt.Sprintf(config, int64(filesystem.Bavail)*filesystem.Bsize-512<<20))
	neighbour, hog := d.Box(api.Spec{}), d.Box(api.Spec{})
	neighbour.Out("head -c 20M /dev/zero >mine; while sleep 0.1; do date >now; done >/dev/null 2>&1 &")

	rig.WantOutcome(t, hog.Shell("cat /dev/zero >all; sleep 1000"), api.OutcomeSandboxLost)

	hog.AwaitGone(api.EndDiskExceeded)
	neighbour.Want("head -c 1M /dev/zero >more; stat -c %s mine", "20971520")
}
