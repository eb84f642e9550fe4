//go:build integration

package service_test

import (
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// fillDisk leaves only spare bytes free, by a file whose path it returns.
func fillDisk(t *testing.T, disk string, spare int64) string {
	t.Helper()
	filler := disk + "/filler"
	if err := os.WriteFile(filler, make([]byte, 64<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
		t.Fatalf("filling the disk: %v", err)
	}
	info, err := os.Stat(filler)
	rig.Check(t, err)
	rig.Check(t, os.Truncate(filler, info.Size()-spare))
	return filler
}

func TestADaemonStartsOnAFullDiskAndDeletingASnapshotMendsIt(t *testing.T) {
	t.Parallel()
	for name, spare := range map[string]int64{"no room": 0, "too little for the agent": 512 << 10} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			disk, ctx := rig.Dir(t), t.Context()
			mount(t, "tmpfs", disk, "tmpfs", 0, "size=48m,mode=0755")
			d := rig.Start(t, rig.Options{StateDir: disk + "/state", Config: "profiles: {default: {pool: 1}}"})
			box, instance := d.Box(api.Spec{}), d.Instance
			_, err := d.WriteFile(ctx, box.ID, "noise", "", io.LimitReader(rand.NewChaCha8([32]byte{}), 20<<20))
			rig.Check(t, err)
			const pointer = "local-snapshot://large"
			_, err = d.Snapshot(ctx, box.ID, api.SnapshotSpec{Pointer: pointer})
			rig.Check(t, err)
			d.Stop()
			fillDisk(t, disk, spare)

			rig.Output(t, d.Command("sweep"))
			d.Launch()

			_, err = d.Create(ctx, api.Spec{})
			rig.WantError(t, err, api.CodeStoreUnavailable, "no space left")
			_, err = d.Run(ctx, api.Run{Command: api.Command{Shell: "true"}})
			rig.WantError(t, err, api.CodeStoreUnavailable, "no space left")
			wantCheck(t, d, "state", api.HealthFailed, "free space")
			if created := d.Logged(api.EventSandboxCreated); len(created) != 1 || box.Now().EndReason != api.EndDaemonStopped || d.Instance != instance {
				t.Errorf("the instance %s reads %+v, and the events %+v", d.Instance, box.Now(), created)
			}

			rig.Check(t, d.DeleteSnapshot(ctx, pointer, client.SnapshotOptions{}))

			d.Box(api.Spec{}).Want("echo again", "again")
			if health, err := d.Health(ctx, false); err != nil || !health.Healthy {
				t.Errorf("health = %+v, %v", health, err)
			}
		})
	}
}

func TestAFirstStartOnAFullDiskSaysSoAndLeavesNothingDamaged(t *testing.T) {
	t.Parallel()
	disk := rig.Dir(t)
	mount(t, "tmpfs", disk, "tmpfs", 0, "size=24m,mode=0755")
	d := rig.Start(t, rig.Options{StateDir: disk + "/state"})
	d.Stop()

	// The disk fills at a different write each time.
	for _, spare := range []int64{0, 4 << 10, 12 << 10, 16 << 10, 24 << 10, 36 << 10, 48 << 10} {
		rig.Check(t, os.RemoveAll(d.StateDir))
		filler := fillDisk(t, disk, spare)

		wantFailure(t, d.Command(), d.StateDir, "no space left")

		rig.Check(t, os.Remove(filler))
		d.Launch()
		d.Stop()
	}

	// With room for the databases alone it serves.
	rig.Check(t, os.RemoveAll(d.StateDir))
	filler := fillDisk(t, disk, 512<<10)
	d.Launch()
	_, err := d.Create(t.Context(), api.Spec{})
	rig.WantError(t, err, api.CodeStoreUnavailable, "no space left")
	rig.Check(t, os.Remove(filler))
	d.Box(api.Spec{}).Want("echo first", "first")
}
