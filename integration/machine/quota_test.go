//go:build integration

package machine_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestNoWayOfWritingGetsPastTheDiskAndANeighbourWorksOn(t *testing.T) {
	t.Parallel()
	const diskBytes = 64 << 20
	d := start(t)
	hard := d.DiskQuota() == api.QuotaHard
	neighbour := d.Box(asRoot(diskBytes))
	neighbour.Out("head -c 40M /dev/zero >mine; truncate -s 1T sparse; ln mine other-name; exec 3<mine; sleep 1000 >/dev/null 2>&1 &")

	for name, script := range rig.WaysToFillADisk(2 * diskBytes) {
		t.Run(name, func(t *testing.T) {
			box := d.In(t).Box(asRoot(diskBytes))
			if hard {
				wantRefusedWrite(t, box, script)
				_, err := d.Delete(t.Context(), box.ID)
				rig.Check(t, err)
				box.AwaitGone(api.EndDeleted)
			} else {
				wantDiskExceeded(t, box, script)
			}
			neighbour.In(t).Want("echo works >file; cat file", "works")
		})
	}
	neighbour.Want("fallocate -l 1T all || fallocate -n -l 1T all || du -k all", "0\tall")
	if !rig.GVisor() { // which punches no holes
		neighbour.Out("fallocate -p -l 1M mine")
	}
}

func wantRefusedWrite(t *testing.T, box rig.Box, script string) {
	result := box.Shell(script)
	rig.WantExit(t, result, 1)
	rig.WantText(t, result.Stderr, "Disk quota exceeded")
	// The other ways give the space back as they fail, or never get it.
	if strings.HasPrefix(script, "head") && !slices.Equal(result.LimitsHit, []string{api.LimitDisk}) {
		t.Errorf("limits_hit = %v", result.LimitsHit)
	}
	box.Want("echo alive", "alive")
}

func wantDiskExceeded(t *testing.T, box rig.Box, script string) {
	result := box.Shell(script + "\nsleep 1000")
	rig.WantOutcome(t, result, api.OutcomeSandboxLost)
	if !slices.Equal(result.LimitsHit, []string{api.LimitDisk}) {
		t.Errorf("limits_hit = %v", result.LimitsHit)
	}
	box.AwaitGone(api.EndDiskExceeded)
}

func TestAHardQuotaThatTheHostLacksIsRefusedWithBothFixes(t *testing.T) {
	t.Parallel()
	proxy := rig.NewDockerProxy(t)
	proxy.Use(rig.AlterReply("/info", func(info map[string]any) {
		info["Driver"], info["DriverStatus"], info["DockerRootDir"] = "overlay2", nil, "/proc"
	}))
	d := rig.Start(t, rig.Options{Config: "profiles: {default: {pool: 0, max_limits: {disk: 1GiB}}}", DockerHost: proxy.Host})

	_, err := d.Create(t.Context(), onDisk(64<<20))

	rig.WantError(t, err, api.CodeUnenforceable, "disk_quota: policed", "btrfs", "pquota")
	doctor, _ := d.Ctl("doctor").CombinedOutput()
	rig.WantText(t, string(doctor), "no hard quotas")
}

func TestBtrfsWithoutSimpleQuotasGivesNoDisk(t *testing.T) {
	t.Parallel()
	proxy := rig.NewDockerProxy(t)
	proxy.Use(rig.AlterReply("/info", func(info map[string]any) {
		info["Driver"], info["DriverStatus"], info["DockerRootDir"] = "btrfs", nil, "/proc"
	}))
	d := rig.Start(t, rig.Options{Config: config, DockerHost: proxy.Host})

	_, err := d.Create(t.Context(), onDisk(64<<20))

	rig.WantError(t, err, api.CodeUnenforceable, "btrfs quota enable --simple")
}

func TestAnEngineThatIgnoresAHardQuotaFailsAttestation(t *testing.T) {
	t.Parallel()
	proxy := rig.NewDockerProxy(t)
	proxy.Use(rig.AlterReply("/info", func(info map[string]any) { info["Driver"], info["DriverStatus"] = "zfs", nil }))
	d := rig.Start(t, rig.Options{Config: config, DockerHost: proxy.Host})
	proxy.Add(rig.AlterCreate(func(_, host map[string]any) { delete(host, "StorageOpt") }))

	_, err := d.Create(t.Context(), onDisk(64<<20))

	rig.WantError(t, err, api.CodeAttestationFailed, "disk_quota (", "docker_disk (")
}

func TestTheMeterComesBackAndGoesWithTheLastDisk(t *testing.T) {
	t.Parallel()
	d := start(t)
	box := d.Box(asRoot(64 << 20))
	meter := slices.DeleteFunc(d.Containers(), func(id string) bool { return id == box.ContainerID })
	if len(meter) != 1 {
		t.Fatalf("beside the sandbox there are %v, want one meter", meter)
	}

	rig.Docker(t, "kill", meter[0])

	box.Out("head -c 20M /dev/zero >big")
	rig.Eventually(t, "the disk is measured again", func() bool {
		usage := box.UsageNow()
		return usage.DiskBytes >= 20<<20
	})
	_, err := d.Delete(t.Context(), box.ID)
	rig.Check(t, err)
	d.AwaitNoContainers()

	d.Box(asRoot(64 << 20))
	d.Kill()
	d.AwaitNoContainers()
}
