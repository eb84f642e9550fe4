package docker

import (
	"context"
	"crypto/rand"
	"io"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
)

// builderLimits are those of a container in which only the agent ever runs.
var builderLimits = api.Limits{MemoryBytes: 512 << 20, CPUs: 2, Pids: 16}

// visible is an instance under any runtime.
type visible interface {
	containers.Instance
	onHost() link.Metered
}

// Rebuild is part of [containers.Rebuilder]. It starts a new container on the base, has the meter compare
// the two roots and that container's agent apply the differences, and commits it. So what is hostile is
// unpacked only inside a container, and the sandbox itself does nothing.
func (d disk) Rebuild(ctx context.Context, rebuild containers.Rebuild) (imageID string, err error) {
	e := d.engine
	if _, err := e.FindImage(ctx, rebuild.BaseID); err != nil {
		return "", err
	}
	id := "builder-" + strings.ToLower(rand.Text())
	e.builders.Store(id, true)
	defer e.builders.Delete(id)
	defer func() { _ = e.Remove(context.WithoutCancel(ctx), id) }() // or else the sweep does
	started, err := e.Start(ctx, containers.Spec{
		SandboxID: id, ImageID: rebuild.BaseID, Limits: builderLimits, Writable: d.spec.Writable, Disk: &api.Disk{Quota: api.QuotaPoliced},
		Runtime: d.spec.Runtime,
	})
	if err != nil {
		return "", err
	}
	builder := started.(visible)
	defer builder.Link().Close()
	go builder.Link().Serve(func(link.Request, *link.Stream) {})
	if err := d.copyDifferences(ctx, builder, rebuild); err != nil {
		if api.CodeOf(err) == "" && ctx.Err() == nil { // not to be taken for a failure of the sandbox's own link
			return "", api.Errorf(api.CodeInternal, "the disk could not be copied: %v", err)
		}
		return "", err
	}
	return e.Commit(ctx, id, rebuild.Layer)
}

func (d disk) copyDifferences(ctx context.Context, builder visible, rebuild containers.Rebuild) error {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	meter, err := d.engine.meterFor(ctx, d.meter, d.store)
	if err != nil {
		return err
	}
	roots := link.Metered{PID: d.metered.PID, BasePID: builder.onHost().PID}
	changes, err := meter.Differences(ctx, roots, false)
	if err != nil {
		return err
	}
	defer changes.Close()
	_, err = builder.Link().Restore(ctx, "/", false, io.TeeReader(changes, counter(rebuild.Count)))
	if err != nil || len(changes.Skipped) == 0 {
		return err
	}
	holed, err := meter.Differences(ctx, roots, true)
	if err != nil {
		return err
	}
	defer holed.Close()
	return rebuild.KeepHoles(holed)
}

type counter func(bytes int64) error

func (c counter) Write(p []byte) (int, error) { return len(p), c(int64(len(p))) }
