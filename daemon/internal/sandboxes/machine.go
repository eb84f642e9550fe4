package sandboxes

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/attest"
	"github.com/sandboxd/sandboxd/daemon/internal/egress"
)

// machine is a started container with its link. It serves one sandbox, once.
type machine struct {
	id        string
	image     containers.Image
	container *containers.Container
	link      *link.Client
	evidence  attest.Evidence
	// gate is nil until the machine has an owner, and until then nothing gets out.
	gate atomic.Pointer[egress.Gate]
	// warmed is what the pool's WarmUp started. Once there is an owner, its lock guards this.
	warmed any
}

// start launches a container and gathers the evidence on it. After an error
// the link is closed, and the caller must have the container removed.
func (m *Manager) start(ctx context.Context, id string, image containers.Image, want api.Policy) (*machine, error) {
	container, err := m.Engine.Launch(ctx, containers.NewSpec(id, want))
	if err != nil {
		return nil, err
	}
	box := &machine{id: id, image: image, container: container, evidence: attest.Evidence{Docker: container.Record}}
	if box.link, err = link.NewClient(container.Link, container.Bypass); err != nil {
		_ = errors.Join(container.Link.Close(), container.Bypass.Close())
		return nil, err
	}
	go box.link.Serve(func(request link.Request, stream *link.Stream) { // ends with the link
		if gate := box.gate.Load(); gate != nil {
			gate.Handle(request, stream)
		}
	})
	if box.evidence.Agent, err = box.link.Setup(ctx, want); err != nil {
		_ = box.link.Close()
		if ctx.Err() == nil {
			err = api.Errorf(api.CodeAttestationFailed, "the sandbox did not report on its confinement, so nothing ran in it: %v", err)
		}
		return nil, err
	}
	return box, nil
}

// dead says whether the kernel has confirmed the end of all of its processes.
func (b *machine) dead() bool { return b != nil && isClosed(b.container.Exited) }

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
