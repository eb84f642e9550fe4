//go:build integration

package core_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// deriveImage commits what a script makes as root in the base image.
func deriveImage(t *testing.T, script string, changes ...string) string {
	t.Helper()
	name := rig.NewImageName()
	builder := strings.ReplaceAll(name, "/", "-")
	t.Cleanup(func() { _ = exec.Command("docker", "rm", "--force", builder).Run() })
	rig.Docker(t, "run", "--name", builder, "--network=none", "--user=0", "sandboxd/base", "sh", "-ec", script)
	args := []string{"commit"}
	for _, change := range changes {
		args = append(args, "--change", change)
	}
	id := rig.Docker(t, append(args, builder, name)...)
	t.Cleanup(func() { _ = exec.Command("docker", "rmi", "--force", id).Run() })
	rig.LoadOnNodes(t, name)
	return name
}

func TestAnImagesFilesAreThereAndWritableUnderEveryTmpfs(t *testing.T) {
	t.Parallel()
	image := deriveImage(t, `mkdir -p /data /opt/cache /workspace/src /workspace/inner
for dir in /data /opt/cache /workspace/src /workspace/inner /home/sandbox; do echo image >$dir/file; done
printf '#!/bin/sh\necho ran' >/workspace/tool; chmod 4755 /workspace/tool; ln -s src/file /workspace/link
head -c 20M /dev/urandom >/workspace/big`, "VOLUME /data")
	d := rig.Start(t, rig.Options{Config: `
quotas: {disk_floor: 16MiB}
profiles: {default: {pool: 1, image: ` + image + `, tmpfs: {/opt/cache: 1MiB, /workspace/inner: 1MiB}, max_limits: {disk: 1GiB}, disk_quota: policed}}`})
	awaitPool(t, d, 1, 0)

	for _, limits := range []api.Limits{{}, {Pids: 100}, {DiskBytes: 1 << 30}} {
		box := d.Box(api.Spec{Limits: limits, Workdir: "/workspace"})
		box.Want(`for dir in /data /opt/cache src inner ~; do echo mine >>$dir/file && touch $dir/new && echo $(cat $dir/file); done | uniq -c`, "5 image mine")
		box.Want(`./tool; head -1 link; stat -c %a tool; stat -c %s big`, "ran\nimage\n755\n20971520")
	}

	_, err := d.Create(t.Context(), api.Spec{Limits: api.Limits{WorkspaceBytes: 8 << 20}})
	rig.WantError(t, err, api.CodeTooLarge, "/workspace", "do not fit")
	if d.DiskQuota() == api.QuotaPoliced {
		_, err = d.Create(t.Context(), api.Spec{Limits: api.Limits{DiskBytes: 16 << 20}})
		rig.WantError(t, err, api.CodeTooLarge, "limits.disk_bytes")
	}
}

func TestAnImageCannotPutItsOwnProgramInTheAgentsPlace(t *testing.T) {
	t.Parallel()
	for _, script := range []string{"mkdir /other; ln -s /other /.sandboxd", "mkdir /.sandboxd; ln -s /usr/bin/true /.sandboxd/sandbox-agent"} {
		d := rig.Start(t, rig.Options{Config: "profiles: {default: {pool: 0, image: " + deriveImage(t, script) + "}}"})
		if rig.Kube() { // where the agent's path is one that no image can know
			d.Box(api.Spec{}).Want("ps -o comm= 1", "sandbox-agent")
			continue
		}
		_, err := d.Create(t.Context(), api.Spec{})
		rig.WantError(t, err, api.CodeUnenforceable, "a link at /.sandboxd")
	}
}
