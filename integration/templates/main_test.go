//go:build integration

// Package templates_test covers templates, persist, fork and pause, on real Docker.
package templates_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// The default profile is as locked as ever. The floor is low, since the test's host may be short of space.
const config = `
quotas: {disk_floor: 16MiB}
profiles:
  default: {pool: 0}
  machine: {pool: 0, limits: {disk: 1GiB}, disk_quota: policed, allow_root: true}
`

func start(t *testing.T) *rig.Daemon { return rig.Start(t, rig.Options{Config: config}) }

var (
	inMemory = api.Spec{}
	onDisk   = api.Spec{Profile: "machine"}
	asRoot   = api.Spec{Profile: "machine", User: api.UserRoot}
)

func from(template string, spec api.Spec) api.Spec {
	spec.Template = template
	return spec
}

func persisting(name string, spec api.Spec) api.Spec {
	spec.Persist = name
	return spec
}

// withAndWithoutADisk runs a test twice, each time with a daemon of its own.
func withAndWithoutADisk(t *testing.T, test func(*testing.T, *rig.Daemon, api.Spec)) {
	t.Parallel()
	for name, spec := range map[string]api.Spec{"in memory": inMemory, "on a disk": onDisk} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, start(t), spec)
		})
	}
}

// parts returns the size of each archive in the state directory.
func parts(d *rig.Daemon) (sizes []int64) {
	_ = filepath.WalkDir(filepath.Join(d.StateDir, "templates"), func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if info, err := entry.Info(); err == nil {
			sizes = append(sizes, info.Size())
		}
		return nil
	})
	return sizes
}

// wantNothingLeft deletes the templates, and waits until the engine and the state directory have nothing of them.
func wantNothingLeft(t *testing.T, d *rig.Daemon) {
	t.Helper()
	all, err := d.Templates(t.Context(), client.TemplateOptions{})
	rig.Check(t, err)
	for _, template := range all {
		rig.Check(t, d.DeleteTemplate(t.Context(), template.Name, client.TemplateOptions{}))
	}
	rig.Eventually(t, "no image or archive is left", func() bool { return len(d.Layers())+len(parts(d)) == 0 })
}
