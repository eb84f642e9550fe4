//go:build integration

// Package stock_test covers everyday work in the stock images, on real Docker.
package stock_test

import (
	"os"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

const (
	base       = "sandboxd/base"
	data       = "sandboxd/data"
	toolchains = "sandboxd/toolchains"
)

// locked returns a sandbox with the default profile's confinement.
func locked(t *testing.T, image string) rig.Box {
	t.Helper()
	return rig.Start(t, rig.Options{}).Box(api.Spec{Image: image})
}

// machine returns a sandbox with a disk, whose commands run as user.
func machine(t *testing.T, image, user string) rig.Box {
	t.Helper()
	config := `
quotas: {disk_floor: 16MiB}
profiles:
  default: {pool: 0, image: ` + image + `, limits: {disk: 256MiB}, disk_quota: policed, allow_root: true}`
	return rig.Start(t, rig.Options{Config: config}).Box(api.Spec{User: user})
}

// A task is a script, and all that it must print. A warning on standard error fails it too.
type task struct{ name, script, want string }

// perform runs each task in a new directory, and stops a script at its first failure.
func perform(t *testing.T, box rig.Box, tasks ...task) {
	t.Helper()
	for _, task := range tasks {
		t.Run(task.name, func(t *testing.T) {
			result := box.In(t).Exec(api.Command{Shell: "set -e; cd $(mktemp -d)\n" + task.script, MergeStderr: true})

			rig.WantExit(t, result, 0)
			if got := strings.TrimSpace(result.Stdout); got != task.want {
				t.Errorf("%s\nprinted %q, want %q", task.script, got, task.want)
			}
		})
	}
}

// python returns a script that runs a Python program.
func python(program string) string { return "python3 - <<'END'\n" + program + "\nEND" }
