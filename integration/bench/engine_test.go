//go:build bench

package bench_test

import (
	"crypto/rand"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/docker"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// bareEngine has Docker make a default sandbox's container, with no daemon.
type bareEngine struct {
	b      *testing.B
	engine containers.Engine
	policy api.Policy
}

func newBareEngine(b *testing.B, d *rig.Daemon) bareEngine {
	box := d.Box(api.Spec{})
	attestation, err := d.Attestation(b.Context(), box.ID)
	rig.Check(b, err)
	_, err = d.Delete(b.Context(), box.ID)
	rig.Check(b, err)
	engine, err := docker.New(d.Instance+"-bench", rig.Dir(b)+"/mounts")
	rig.Check(b, err)
	rig.Check(b, engine.Prepare(rig.Program("sandbox-agent")))
	return bareEngine{b, engine, attestation.Policy}
}

// launch returns once the agent has connected. end removes the container.
func (e bareEngine) launch() (container containers.Instance, end func()) {
	id := "sb-" + rand.Text()
	container, err := e.engine.Start(e.b.Context(), containers.NewSpec(id, e.policy))
	rig.Check(e.b, err)
	return container, func() {
		_ = container.Link().Close()
		rig.Check(e.b, e.engine.Remove(e.b.Context(), id))
	}
}
