//go:build vm

package vm_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

const diskProfile = "profiles: {default: {pool: 0, limits: {disk: 16MiB}, allow_root: true, user: root, "

// fillers each take more than the disk in a way of their own, with few programs.
var fillers = map[string]string{
	"one file":                        "dd if=/dev/zero of=a bs=1M count=32",
	"a sparse file that is filled in": "dd if=/dev/zero of=a bs=1M count=32 seek=1000000",
	"a deleted file that is open":     "exec 3>a; rm a; dd if=/dev/zero bs=1M count=32 >&3",
	"fallocate":                       "fallocate --posix --length 32M a; dd if=/dev/zero of=a bs=1M count=32 conv=notrunc",
	"empty files":                     `set -e; dd if=/dev/zero of=a bs=1M count=15; n=$(printf %0240d 0); i=0; while [ $i -lt 20000 ]; do true >$n$i; i=$((i + 1)); done`,
}

// The unit's user cannot read Docker's layers, and AppArmor confines the meter.
func TestAPolicedDiskHoldsUnderTheUnit(t *testing.T) {
	serve(t, "quotas: {disk_floor: 16MiB}\n"+diskProfile+"disk_quota: policed}}")
	for _, way := range []string{"one file", "a deleted file that is open"} {
		b := create(t, api.Spec{})
		b.want("useradd ann && sudo -u ann id -un", "ann")

		rig.WantOutcome(t, b.shell(fillers[way]+"; sleep 1000"), api.OutcomeSandboxLost)

		if reason := b.awaitGone().EndReason; reason != api.EndDiskExceeded {
			t.Errorf("%s: the sandbox ended as %s", way, reason)
		}
	}
}

func TestAHardQuotaHoldsOnXFS(t *testing.T) {
	if strings.Contains(rig.Docker(t, "version", "--format", "{{.Server.Version}}"), "moby") {
		t.Skip("our own build of Docker 29 has no cgo, and so no project quotas")
	}
	const image, dir = "sandboxd/test-shell", "/var/lib/docker-xfs"
	serve(t, "quotas: {disk_floor: 16MiB}\n"+diskProfile+"image: "+image+"}}")
	run(t, "sh", "-ec", `truncate -s 1G "$0.img"; mkfs.xfs -q "$0.img"; mkdir "$0"; mount -o loop,pquota "$0.img" "$0"`, dir)
	t.Cleanup(func() { run(t, "sh", "-ec", `umount --lazy "$0"; rm -r "$0" "$0.img"`, dir) })
	reconfigureDocker(t, `{"data-root": "`+dir+`", "storage-driver": "overlay2"}`)
	const pack = `cd /usr/bin; set -- $PWD/sh $PWD/dd $PWD/rm $PWD/fallocate
tar -ch "$@" $(ldd "$@" | grep -o '/lib[^ ]*' | sort -u) | docker import - "$0"`
	run(t, "sh", "-ec", pack, image)
	neighbour := create(t, api.Spec{})

	for way, script := range fillers {
		b := create(t, api.Spec{})
		result := b.shell(script)
		rig.WantOutcome(t, result, api.OutcomeExited)
		rig.WantText(t, result.Stderr, "No space left")
		if way == "one file" && !slices.Contains(result.LimitsHit, api.LimitDisk) {
			t.Errorf("limits_hit = %v", result.LimitsHit)
		}
		b.want("echo alive", "alive")
		neighbour.want("echo works >file; read -r word <file; echo $word", "works")
	}
	attestation, err := connect(t).Attestation(bounded(t), neighbour.ID)
	rig.Check(t, err)
	if quota := attestation.Policy.Disk.Quota; quota != api.QuotaHard {
		t.Errorf("the quota is %s", quota)
	}
}
