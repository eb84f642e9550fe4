package rig

import (
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// NewImageName gives a name of the kind that the daemon never pulls, even once the image is gone.
func NewImageName() string { return "sandboxd/test-" + strings.ToLower(rand.Text()) }

// ImportBusyBox makes an image that holds nothing else but what script makes in its directory, with the Dockerfile lines in changes.
func ImportBusyBox(t testing.TB, name, script string, changes ...string) {
	t.Helper()
	archive := filepath.Join(t.TempDir(), "root.tar")
	// The stamp gives each image layers of its own, so that removing one never races with another's import.
	root, err := DockerCommand("run", "--rm", "--network=none", "sandboxd/toolchains", "sh", "-ec",
		`mkdir -p /tmp/r/bin; cd /tmp/r; cp /bin/busybox bin; for a in $(busybox --list); do [ $a = busybox ] || ln -s busybox bin/$a; done
		echo "$0" >stamp; eval "$1"; tar --numeric-owner -c .`, rand.Text(), script).Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		t.Fatalf("%v: %s", err, failure.Stderr)
	}
	Check(t, err)
	Check(t, os.WriteFile(archive, root, 0o600))
	args := []string{"import"}
	for _, change := range changes {
		args = append(args, "--change", change)
	}
	id := Docker(t, append(args, archive, name)...)
	t.Cleanup(func() { _ = exec.Command("docker", "rmi", "--force", id).Run() })
	LoadOnNodes(t, name)
}
