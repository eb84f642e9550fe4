package docker

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"

	"github.com/sandboxd/sandboxd/containers"
)

// Remove returns nil only when Docker says that the sandbox's container does not exist.
func (e *Engine) Remove(ctx context.Context, sandboxID string) error {
	if err := e.removeContainer(ctx, e.site.name(sandboxID)); err != nil {
		return err
	}
	for _, m := range e.meters() {
		e.release(m, sandboxID)
	}
	// On a read-only disk this fails, and the next start clears the directory.
	_ = os.RemoveAll(e.site.linkDir(sandboxID))
	return nil
}

func (e *Engine) removeContainer(ctx context.Context, name string) error {
	docker, err := e.connect(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, changeTimeout/3)
	defer cancel()
	defer time.AfterFunc(usualRemoval, func() { killIfPausedUnderGVisor(ctx, docker, name) }).Stop()
	for {
		err := docker.ContainerRemove(ctx, name, container.RemoveOptions{Force: true, RemoveVolumes: true})
		if err == nil || errdefs.IsNotFound(err) {
			return nil
		}
		underWay := errdefs.IsConflict(err) || answered(err) && wasPausedUnderGVisor(ctx, docker, name)
		if !underWay {
			return e.failed(docker, "remove the container", err)
		}
		// AutoRemove got there first. Let it finish, then ask again.
		waitCtx, stop := context.WithTimeout(ctx, time.Second)
		removed, failed := docker.ContainerWait(waitCtx, name, container.WaitConditionRemoved)
		select {
		case <-removed:
		case <-failed:
			time.Sleep(5 * time.Millisecond)
		}
		stop()
	}
}

// List returns every container that carries this instance's label, running or not.
func (e *Engine) List(ctx context.Context) ([]containers.Listed, error) {
	docker, err := e.reconnect(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	found, err := docker.ContainerList(ctx, container.ListOptions{
		All: true, Filters: filters.NewArgs(filters.Arg("label", labelInstance+"="+e.site.instance)),
	})
	if err != nil {
		return nil, e.failed(docker, "list containers", err)
	}
	var listed []containers.Listed
	for _, summary := range found {
		id := summary.Labels[labelSandbox]
		_, building := e.builders.Load(id)
		isMeter := slices.ContainsFunc(e.meters(), func(m *meter) bool { return m.named(id) })
		if summary.Labels[labelInstance] == e.site.instance && !isMeter && !building {
			listed = append(listed, containers.Listed{ContainerID: summary.ID, SandboxID: id})
		}
	}
	return listed, nil
}

// RemoveListed removes a container that List found, whatever it is named.
func (e *Engine) RemoveListed(ctx context.Context, listed containers.Listed) error {
	return e.removeContainer(ctx, listed.ContainerID)
}
