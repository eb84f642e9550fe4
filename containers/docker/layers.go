package docker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"

	"github.com/sandboxd/sandboxd/containers"
)

// commitTimeout bounds the calls that read a whole disk.
const commitTimeout = 30 * time.Minute

// layerTag keeps a plain `docker image prune` away from a layer. No pattern of a profile matches it.
func (s site) layerTag(layer string) string { return "sandboxd-" + s.instance + "/template:" + layer }

// Halt is part of [containers.Layers].
func (e *Engine) Halt(ctx context.Context, sandboxID string) (sizeBytes int64, err error) {
	docker, err := e.connect(ctx)
	if err != nil {
		return 0, err
	}
	name := e.site.name(sandboxID)
	killCtx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	// Docker refuses to kill what has ended, so its record has the last word.
	killErr := docker.ContainerKill(killCtx, name, "KILL")
	if errdefs.IsNotFound(killErr) {
		return 0, containers.ErrNoContainer
	}
	if killErr != nil && !answered(killErr) {
		return 0, e.failed(docker, "end the container", killErr)
	}
	stopped, failed := docker.ContainerWait(killCtx, name, container.WaitConditionNotRunning)
	select {
	case <-stopped:
	case err := <-failed:
		return 0, e.failed(docker, "end the container", err)
	}
	ctx, cancel = context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	return e.changedBytes(ctx, name)
}

// Commit is part of [containers.Layers]. The image gets the container's environment, which has nothing of a caller's.
func (e *Engine) Commit(ctx context.Context, sandboxID, layer string) (imageID string, err error) {
	docker, err := e.connect(ctx)
	if err != nil {
		return "", err
	}
	// Docker carries on with a call that is abandoned, so a caller who hung up could start any number.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), commitTimeout)
	defer cancel()
	labels := map[string]string{labelInstance: "", labelSandbox: "", labelMaker: e.site.instance, labelLayer: layer}
	made, err := docker.ContainerCommit(ctx, e.site.name(sandboxID), container.CommitOptions{
		Reference: e.site.layerTag(layer), Config: &container.Config{Labels: labels},
	})
	if err != nil {
		return "", e.failed(docker, "save the container's disk", err)
	}
	return made.ID, nil
}

// ListLayers is part of [containers.Layers].
func (e *Engine) ListLayers(ctx context.Context) ([]containers.Layer, error) {
	docker, err := e.connect(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	found, err := docker.ImageList(ctx, image.ListOptions{All: true, Filters: filters.NewArgs(filters.Arg("label", labelMaker+"="+e.site.instance))})
	if err != nil {
		return nil, e.failed(docker, "list images", err)
	}
	// An image is no smaller, and no older, than one under it.
	slices.SortFunc(found, func(a, b image.Summary) int {
		return cmp.Or(cmp.Compare(b.Created, a.Created), cmp.Compare(b.Size, a.Size))
	})
	var layers []containers.Layer
	for _, summary := range found {
		layer := containers.Layer{Name: summary.Labels[labelLayer], Image: containers.Image{ID: summary.ID}}
		tag, _ := containers.ParseImageName(e.site.layerTag(layer.Name))
		layer.Image.Names = []containers.ImageName{tag, {Registry: tag.Registry, Path: tag.Path, Digest: summary.ID}} // containerd's store adds the second
		layers = append(layers, layer)
	}
	return layers, nil
}
