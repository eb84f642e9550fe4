package docker

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"

	"github.com/sandboxd/sandboxd/containers"
)

// FindImage is part of [containers.Engine].
func (e *Engine) FindImage(ctx context.Context, name string) (found containers.Image, err error) {
	// The first call of a launch. A second try gets past a client made for an engine that has since been replaced.
	for range 2 {
		var docker *connection
		docker, err = e.connect(ctx)
		if err != nil {
			return found, err
		}
		callCtx, cancel := context.WithTimeout(ctx, queryTimeout)
		record, callErr := docker.ImageInspect(callCtx, name)
		late := callCtx.Err() != nil
		cancel()
		switch {
		case errdefs.IsNotFound(callErr):
			return found, containers.ErrNoImage
		case callErr == nil:
			return imageOf(record), nil
		}
		err = e.failed(docker, "look up the image "+name, callErr)
		if late {
			break
		}
	}
	return found, err
}

func imageOf(record image.InspectResponse) containers.Image {
	found := containers.Image{ID: record.ID, SizeBytes: record.Size}
	for _, text := range slices.Concat(record.RepoTags, record.RepoDigests) {
		// With containerd's store, a name by digest is in both lists.
		if name, ok := containers.ParseImageName(text); ok && !slices.Contains(found.Names, name) {
			found.Names = append(found.Names, name)
		}
	}
	if config := record.Config; config != nil {
		found.Env = config.Env
		found.Volumes = slices.Sorted(maps.Keys(config.Volumes))
		found.WorkingDir = config.WorkingDir
	}
	return found
}

// RemoveImage is part of [containers.Engine]. Nothing is forced, so Docker itself
// refuses if a container or a name has come since the checks here.
func (e *Engine) RemoveImage(ctx context.Context, seen containers.Image) error {
	now, err := e.FindImage(ctx, seen.ID)
	if errors.Is(err, containers.ErrNoImage) {
		return nil
	} else if err != nil {
		return err
	}
	if slices.ContainsFunc(now.Names, func(name containers.ImageName) bool { return !slices.Contains(seen.Names, name) }) {
		return containers.ErrImageInUse
	}
	docker, err := e.connect(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	// Docker would take all names but the last from an image that is in use.
	users, err := docker.ContainerList(ctx, container.ListOptions{All: true, Limit: 1, Filters: filters.NewArgs(filters.Arg("ancestor", now.ID))})
	if err != nil {
		return e.failed(docker, "list an image's containers", err)
	} else if len(users) > 0 {
		return containers.ErrImageInUse
	}
	for _, target := range append(spareNames(now.Names), now.ID) {
		_, err := docker.ImageRemove(ctx, target, image.RemoveOptions{})
		if errdefs.IsConflict(err) {
			return containers.ErrImageInUse
		} else if err != nil && !errdefs.IsNotFound(err) {
			return e.failed(docker, "remove an image", err)
		}
	}
	docker.images.Delete(now.ID)
	return nil
}

// spareNames returns the names that must go before Docker removes an image by its
// id: all but the first, and the digests in its repository.
func spareNames(names []containers.ImageName) (spare []string) {
	for i, name := range names {
		if i > 0 && (name.Digest == "" || name.Repository() != names[0].Repository()) {
			spare = append(spare, name.String())
		}
	}
	return spare
}
