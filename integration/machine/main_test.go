//go:build integration

// Package machine_test covers disks, root and debugging, on real Docker.
package machine_test

import (
	"os"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// config grants every freedom, and gives none unasked. Its floor is low, since the test's host may be short of space.
const config = `
quotas: {disk_floor: 16MiB}
profiles:
  default: {pool: 0, images: [sandboxd/toolchains], max_limits: {disk: 8GiB}, disk_quota: policed, allow_root: true, allow_debug: true}
`

func start(t *testing.T) *rig.Daemon { return rig.Start(t, rig.Options{Config: config}) }

func onDisk(bytes int64) api.Spec { return api.Spec{Limits: api.Limits{DiskBytes: bytes}} }

func asRoot(bytes int64) api.Spec {
	return api.Spec{Limits: api.Limits{DiskBytes: bytes}, User: api.UserRoot}
}
