//go:build integration

package core_test

import (
	"fmt"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// kind is a kind of sandbox, and the user of its commands.
type kind struct {
	name string
	root bool
	user string
}

var kinds = []kind{{"locked", false, ""}, {"root", true, ""}, {"another user", true, "1234:sandbox"}}

// startForKinds starts a daemon that serves every kind. Its floor is low, since the test's host may be short of space.
func startForKinds(t *testing.T, pool int) *rig.Daemon {
	return rig.Start(t, rig.Options{Config: fmt.Sprintf(`
quotas: {disk_floor: 16MiB}
profiles: {default: {pool: %d, max_limits: {disk: 1GiB}, disk_quota: policed, allow_root: true}}`, pool)})
}

func (k kind) box(d *rig.Daemon, limits api.Limits) rig.Box {
	spec := api.Spec{Limits: limits}
	if k.root {
		spec.User = api.UserRoot
		spec.Limits.DiskBytes = 128 << 20
	}
	return d.Box(spec).As(k.user)
}

// forEachKind gives each kind a daemon of its own.
func forEachKind(t *testing.T, test func(t *testing.T, d *rig.Daemon, k kind)) {
	t.Parallel()
	for _, k := range kinds {
		t.Run(k.name, func(t *testing.T) {
			t.Parallel()
			test(t, startForKinds(t, 0), k)
		})
	}
}
