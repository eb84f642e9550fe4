package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/image"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
)

const pullTimeout = 15 * time.Minute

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
	if config := record.Config; config != nil {
		found.Env = config.Env
		found.Volumes = slices.Sorted(maps.Keys(config.Volumes))
		found.WorkingDir = config.WorkingDir
	}
	return found
}

// Image is part of [containers.Engine].
func (e *Engine) Image(ctx context.Context, name string) (containers.Image, error) {
	found, err := e.FindImage(ctx, name)
	if !errors.Is(err, containers.ErrNoImage) {
		return found, err
	}
	if recipe, ours := containers.BuiltLocally(name); ours {
		return found, missing(
			"the image %s is not on this host; build it with `sandboxd-build-image %s` (in a checkout: scripts/dev-env %[2]s)", name, recipe)
	}
	return shared(ctx, &e.calls, "pull "+name, func() (containers.Image, error) {
		ctx, cancel := context.WithTimeout(context.Background(), pullTimeout)
		defer cancel()
		if err := e.pull(ctx, name); err != nil {
			return containers.Image{}, missing(
				"the image %s is not on this host and could not be pulled (%v); pull or load it with docker", name, err)
		}
		return e.FindImage(ctx, name)
	})
}

func missing(format string, args ...any) error {
	return fmt.Errorf("%w: %w", containers.ErrNoImage, api.Errorf(api.CodeEngineUnavailable, format, args...))
}

func (e *Engine) pull(ctx context.Context, name string) error {
	docker, err := e.connect(ctx)
	if err != nil {
		return err
	}
	progress, err := docker.ImagePull(ctx, name, image.PullOptions{})
	if err != nil {
		return err
	}
	defer progress.Close()
	for messages := json.NewDecoder(progress); ; {
		var message struct{ ErrorDetail *struct{ Message string } }
		if err := messages.Decode(&message); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		} else if message.ErrorDetail != nil {
			return errors.New(message.ErrorDetail.Message)
		}
	}
}
