package fake

import (
	"context"
	"maps"
	"slices"

	"github.com/sandboxd/sandboxd/containers"
)

// The steps of an engine that pauses containers and keeps their disks.
const (
	Freeze     Call = "freeze"
	Thaw       Call = "thaw"
	Halt       Call = "halt"
	Commit     Call = "commit"
	Rebuild    Call = "rebuild"
	ListLayers Call = "list layers"
)

// layer is an image that Commit or Rebuild has made.
type layer struct {
	name, imageID, parentID string
	files                   map[string][]byte
}

// Frozen says whether the container is between a Freeze and a Thaw.
func (c *Container) Frozen() bool { return c.frozen.Load() }

// Freeze is part of [containers.Freezer].
func (c *Container) Freeze(ctx context.Context) error { return c.setFrozen(ctx, Freeze, true) }

// Thaw is part of [containers.Freezer].
func (c *Container) Thaw(ctx context.Context) error { return c.setFrozen(ctx, Thaw, false) }

func (c *Container) setFrozen(ctx context.Context, call Call, frozen bool) error {
	if err := c.engine.step(context.WithoutCancel(ctx), call, c.Spec.SandboxID); err != nil {
		return err
	}
	if c.alive.Err() != nil {
		return Refusal("the container is not running")
	}
	c.frozen.Store(frozen)
	return nil
}

// Halt is part of [containers.Layers].
func (e *Engine) Halt(ctx context.Context, sandboxID string) (int64, error) {
	if err := e.step(ctx, Halt, sandboxID); err != nil {
		return 0, err
	}
	c := e.Container(sandboxID)
	if c == nil || !c.Spec.Keep {
		return 0, containers.ErrNoContainer
	}
	c.remove()
	return c.disk.seen.Load(), nil
}

// Commit is part of [containers.Layers].
func (e *Engine) Commit(ctx context.Context, sandboxID, name string) (string, error) {
	if err := e.step(context.WithoutCancel(ctx), Commit, sandboxID); err != nil {
		return "", err
	}
	c := e.Container(sandboxID)
	if c == nil || !c.Frozen() && c.alive.Err() == nil {
		return "", Refusal("the container is neither frozen nor halted")
	}
	return c.keep(name, c.Spec.ImageID), nil
}

// Rebuild is part of [containers.Rebuilder].
func (c *Container) Rebuild(ctx context.Context, rebuild containers.Rebuild) (string, error) {
	if _, err := c.engine.FindImage(ctx, rebuild.BaseID); err != nil {
		return "", err
	}
	if err := c.engine.step(ctx, Rebuild, c.Spec.SandboxID); err != nil {
		return "", err
	}
	if err := rebuild.Count(c.disk.seen.Load()); err != nil {
		return "", err
	}
	return c.keep(rebuild.Layer, rebuild.BaseID), nil
}

// keep makes an image of the files that are not in memory.
func (c *Container) keep(name, parentID string) (imageID string) {
	c.mu.Lock()
	files := maps.Clone(c.files)
	c.mu.Unlock()
	maps.DeleteFunc(files, func(name string, _ []byte) bool { return inMemory(c.Spec, name) })
	e := c.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	imageID = "sha256:layer-" + name
	e.images.byID[imageID] = containers.Image{ID: imageID}
	e.images.layers = append(e.images.layers, layer{name, imageID, parentID, files})
	return imageID
}

// filesOf needs the engine's lock. It returns a copy of what a layer's image has, and nothing for another image.
func (s imageStore) filesOf(imageID string) map[string][]byte {
	for _, l := range s.layers {
		if l.imageID == imageID {
			return maps.Clone(l.files)
		}
	}
	return map[string][]byte{}
}

// ListLayers is part of [containers.Layers].
func (e *Engine) ListLayers(ctx context.Context) ([]containers.Layer, error) {
	if err := e.step(ctx, ListLayers, ""); err != nil {
		return nil, err
	}
	return e.Layers(), nil
}

// Layers is ListLayers with no step.
func (e *Engine) Layers() (layers []containers.Layer) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, l := range slices.Backward(e.images.layers) {
		layers = append(layers, containers.Layer{Name: l.name, Image: containers.Image{ID: l.imageID}})
	}
	return layers
}
