//go:build vm

package vm_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// reconfigureDocker gives Docker other settings until the test ends.
func reconfigureDocker(t *testing.T, settings string) {
	t.Helper()
	const path = "/etc/docker/daemon.json"
	rig.Check(t, os.MkdirAll("/etc/docker", 0o755))
	rig.Check(t, os.WriteFile(path, []byte(settings), 0o644))
	t.Cleanup(func() {
		rig.Check(t, os.Remove(path))
		run(t, "systemctl", "restart", "docker.service")
	})
	run(t, "systemctl", "restart", "docker.service")
}

// importShell makes an image of the guest's own sh and mkdir. Loading a whole one takes minutes here.
func importShell(t *testing.T, name string) {
	t.Helper()
	const pack = `set -- /usr/bin/sh /usr/bin/mkdir; tar -ch "$@" $(ldd "$@" | grep -o '/lib[^ ]*' | sort -u) | docker import - "$0"`
	rig.Output(t, exec.Command("sh", "-ec", pack, name))
}

// Docker mounts a remapped container's cgroup for writing, and under systemd runc makes the container's user its owner.
func TestUnderRemappingASandboxCannotChangeItsCgroup(t *testing.T) {
	const image = "sandboxd/test-shell"
	serve(t, "profiles: {default: {pool: 0, image: "+image+"}}")
	reconfigureDocker(t, `{"userns-remap": "default"}`)
	importShell(t, image)

	b := create(t, api.Spec{})

	if mapping := strings.Fields(b.shell("read -r line </proc/self/uid_map; echo $line").Stdout); len(mapping) != 3 || mapping[1] == "0" {
		t.Fatalf("the uid map is %q, want a remapping", mapping)
	}
	for _, script := range []string{"mkdir /sys/fs/cgroup/child", "echo 0 >/sys/fs/cgroup/cgroup.procs"} {
		rig.WantText(t, b.shell(script).Stderr, "Read-only file system")
	}
}
