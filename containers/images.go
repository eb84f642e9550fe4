package containers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/image"

	"github.com/sandboxd/sandboxd/api"
)

const pullTimeout = 15 * time.Minute

// ErrNoImage means that Docker does not have an image.
var ErrNoImage = errors.New("no such image")

// Image is what a name stood for when it was looked up.
type Image struct {
	ID      string
	Env     []string
	Volumes []string
}

// CheckImageName says whether name could name an image.
func CheckImageName(name string) error {
	_, err := reference.ParseAnyReference(name)
	return err
}

// BuiltLocally returns the recipe's name if name is one of our own images. They
// are never pulled: in a public registry the name could be anybody's.
func BuiltLocally(name string) (recipe string, ok bool) {
	named, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		return "", false
	}
	return strings.CutPrefix(reference.FamiliarName(named), "sandboxd/")
}

// FindImage looks an image up, without pulling it.
func (e *Engine) FindImage(ctx context.Context, name string) (found Image, err error) {
	// The first call of a launch. A second try gets past a client made for an engine that has since been replaced.
	for range 2 {
		var docker *connection
		if docker, err = e.connect(ctx); err != nil {
			return found, err
		}
		callCtx, cancel := context.WithTimeout(ctx, queryTimeout)
		record, callErr := docker.ImageInspect(callCtx, name)
		late := callCtx.Err() != nil
		cancel()
		switch {
		case errdefs.IsNotFound(callErr):
			return found, ErrNoImage
		case callErr == nil && record.Config == nil:
			return Image{ID: record.ID}, nil
		case callErr == nil:
			return Image{ID: record.ID, Env: record.Config.Env, Volumes: slices.Sorted(maps.Keys(record.Config.Volumes))}, nil
		}
		if err = e.failed(docker, "look up the image "+name, callErr); late {
			break
		}
	}
	return found, err
}

// Image looks an image up, and pulls it if it is missing. Pass only names that
// the operator listed.
func (e *Engine) Image(ctx context.Context, name string) (Image, error) {
	found, err := e.FindImage(ctx, name)
	if !errors.Is(err, ErrNoImage) {
		return found, err
	}
	if recipe, ours := BuiltLocally(name); ours {
		return found, missing(
			"the image %s is not on this host; build it with `sandboxd-build-image %s` (in a checkout: scripts/dev-env %[2]s)", name, recipe)
	}
	return shared(ctx, &e.calls, "pull "+name, func() (Image, error) {
		ctx, cancel := context.WithTimeout(context.Background(), pullTimeout)
		defer cancel()
		if err := e.pull(ctx, name); err != nil {
			return Image{}, missing(
				"the image %s is not on this host and could not be pulled (%v); pull or load it with docker", name, err)
		}
		return e.FindImage(ctx, name)
	})
}

func missing(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrNoImage, api.Errorf(api.CodeEngineUnavailable, format, args...))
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
