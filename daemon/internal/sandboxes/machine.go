package sandboxes

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/attest"
	"github.com/sandboxd/sandboxd/daemon/internal/egress"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const (
	// pooledAge is the age at which a pod leaves the pool. Its deadline cannot be put off, and its last sandbox may live for max_ttl.
	pooledAge = time.Hour
	// lifetimeSlack is for a last save.
	lifetimeSlack = 15 * time.Minute
)

// machine is a started container with its link. It serves one sandbox at a time, and unless its policy has reuse, only one.
type machine struct {
	id       string
	image    containers.Image
	instance containers.Instance
	link     *link.Client
	started  time.Time
	// report is what the agent saw before any other code ran.
	report link.Report
	// gate is nil until the machine has an owner, and until then nothing gets out.
	gate atomic.Pointer[egress.Gate]
	// warmed is what the pool's WarmUp started, or nil. It can be read once warming is closed, which is nil if there was none.
	warmed  Attachment
	warming chan struct{}
	// history belongs to whoever has the machine: the pool, or its sandbox.
	history history
	// outdated says that its image's name has come to stand for another image.
	outdated atomic.Bool
	// disk is nil, and quota empty, for a read-only root.
	disk  containers.Disk
	quota api.DiskQuota
	// frozen says that the engine may have frozen it.
	frozen atomic.Bool
	// surelyFrozen is guarded by its sandbox's controls.
	surelyFrozen bool
}

// startCold is start for a caller who waits, to whom the pool yields meanwhile.
func (m *Manager) startCold(ctx context.Context, plan *policy.Plan, id string, image containers.Image, want api.Policy) (*machine, error) {
	m.coldStarts.Add(1)
	defer m.pool.wake()
	defer m.coldStarts.Add(-1)
	return m.start(ctx, plan, id, image, want)
}

// start launches a container and gathers the evidence on it. After an error
// the link is closed, and the caller must have the container removed.
func (m *Manager) start(ctx context.Context, plan *policy.Plan, id string, image containers.Image, want api.Policy) (*machine, error) {
	leave, err := m.starts.Enter(ctx, plan.Caller.Owner())
	if err != nil {
		return nil, err
	}
	started := time.Now()
	spec := containers.NewSpec(id, want)
	spec.ImageName = plan.Image
	spec.Lifetime = pooledAge + plan.Profile.MaxTTL + lifetimeSlack
	instance, err := m.Engine.Start(ctx, spec)
	leave()
	if err != nil {
		return nil, err
	}
	box := &machine{id: id, image: image, instance: instance, link: instance.Link(), started: started}
	go box.link.Serve(func(request link.Request, stream *link.Stream) { // ends with the link
		if gate := box.gate.Load(); gate != nil {
			gate.Handle(request, stream)
		}
	})
	box.report, err = box.link.Setup(ctx, containers.NewSetup(want, image))
	if err != nil {
		_ = box.link.Close()
		if ctx.Err() == nil && api.CodeOf(err) != api.CodeUnenforceable {
			err = api.Errorf(api.CodeAttestationFailed, "the sandbox did not report on its confinement, so nothing ran in it: %v", err)
		}
		return nil, err
	}
	return box, nil
}

func (b *machine) attest(want api.Policy) api.Attestation {
	return attest.Attest(want, b.report, b.instance)
}

// dead says whether the kernel has confirmed the end of all of its processes.
func (b *machine) dead() bool { return b != nil && isClosed(b.instance.Exited()) }

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
