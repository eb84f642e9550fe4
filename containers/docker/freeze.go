package docker

import "context"

// Freeze is part of [containers.Freezer].
func (i *instance) Freeze(ctx context.Context) error { return i.setFrozen(ctx, true) }

// Thaw is part of [containers.Freezer].
func (i *instance) Thaw(ctx context.Context) error { return i.setFrozen(ctx, false) }

// setFrozen outlasts ctx, since Docker would go on with the call, and the caller must know how it ended.
func (i *instance) setFrozen(ctx context.Context, frozen bool) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), changeTimeout)
	defer cancel()
	docker, err := i.engine.connect(ctx)
	if err != nil {
		return err
	}
	change, action := docker.ContainerUnpause, "resume the container"
	if frozen {
		change, action = docker.ContainerPause, "pause the container"
	}
	err = change(ctx, i.id)
	if err == nil {
		return nil
	}
	// Docker refuses to repeat either.
	inspected, unknown := docker.ContainerInspect(ctx, i.id)
	if unknown == nil && inspected.State != nil && inspected.State.Running && inspected.State.Paused == frozen {
		return nil
	}
	return i.engine.failed(docker, action, err)
}
