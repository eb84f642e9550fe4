package fake

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
)

// imageStore is guarded by its engine's lock.
type imageStore struct {
	byID      map[string]containers.Image
	ids       map[containers.ImageName]string
	published map[containers.ImageName]published
	layers    []layer // oldest first
}

type published struct {
	image containers.Image
	login *containers.Login
}

func newImageStore() imageStore {
	return imageStore{byID: map[string]containers.Image{}, ids: map[containers.ImageName]string{}, published: map[containers.ImageName]published{}}
}

func nameOf(text string) containers.ImageName {
	name, _ := containers.ParseImageName(text)
	return name
}

func (s imageStore) tag(name string, image containers.Image) {
	delete(s.ids, nameOf(name))
	if image.ID != "" {
		s.ids[nameOf(name)] = image.ID
		s.byID[image.ID] = image
	}
}

func (s imageStore) find(nameOrID string) (containers.Image, bool) {
	image, found := s.byID[nameOrID]
	if !found {
		image, found = s.byID[s.ids[nameOf(nameOrID)]]
	}
	image.Names = nil
	for name, id := range s.ids {
		if id == image.ID {
			image.Names = append(image.Names, name)
		}
	}
	slices.SortFunc(image.Names, func(a, b containers.ImageName) int { return strings.Compare(a.String(), b.String()) })
	return image, found
}

// Tag makes a name stand for an image, or with the zero Image for none. The image that it stood for stays.
func (e *Engine) Tag(name string, image containers.Image) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.images.tag(name, image)
}

// Publish says what a pull of name gets, and which login it needs, if any. With the zero Image, the registry
// does not have it. A name that was never published is missing too, but in the default registry gives an image of its own.
func (e *Engine) Publish(name string, image containers.Image, login *containers.Login) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.images.published[nameOf(name)] = published{image, login}
}

// FindImage is part of [containers.Engine].
func (e *Engine) FindImage(ctx context.Context, name string) (containers.Image, error) {
	if err := e.step(ctx, FindImage, name); err != nil {
		return containers.Image{}, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	image, found := e.images.find(name)
	if !found {
		return containers.Image{}, containers.ErrNoImage
	}
	return image, nil
}

// PullImage is part of [containers.Engine]. The step [Pull] comes when half has been downloaded.
func (e *Engine) PullImage(ctx context.Context, pull containers.Pull) (containers.Pulled, error) {
	e.mu.Lock()
	source, known := e.images.published[nameOf(pull.Name)]
	e.mu.Unlock()
	if !known && nameOf(pull.Name).Registry == containers.DefaultRegistry {
		source.image = containers.Image{ID: "sha256:" + pull.Name, SizeBytes: 1 << 20}
	}
	refuse := func(code api.Code) (containers.Pulled, error) {
		return containers.Pulled{}, fmt.Errorf("%w: %w", containers.ErrNoImage, api.Errorf(code, "the fake registry does not give %s", pull.Name))
	}
	if want, got := source.login, pull.Login; want != nil && (got == nil || got.Username != want.Username || got.Password() != want.Password()) {
		return refuse(api.CodeEngineUnavailable)
	}
	if source.image.ID == "" {
		return refuse(api.CodeImageNotFound)
	}
	size := source.image.SizeBytes
	pull.Report(containers.PullProgress{Layers: 1, DownloadedBytes: size / 2, TotalBytes: size})
	if err := e.step(ctx, Pull, pull.Name); err != nil {
		return containers.Pulled{}, err
	}
	pull.Report(containers.PullProgress{Layers: 1, LayersDone: 1, DownloadedBytes: size, TotalBytes: size})

	e.mu.Lock()
	defer e.mu.Unlock()
	_, had := e.images.byID[source.image.ID]
	e.images.tag(pull.Name, source.image)
	image, _ := e.images.find(source.image.ID)
	return containers.Pulled{Image: image, New: !had}, nil
}

// RemoveImage is part of [containers.Engine]. The subject of its step is the image's id.
func (e *Engine) RemoveImage(ctx context.Context, seen containers.Image) error {
	if err := e.step(ctx, RemoveImage, seen.ID); err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	now, _ := e.images.find(seen.ID)
	if slices.ContainsFunc(now.Names, func(name containers.ImageName) bool { return !slices.Contains(seen.Names, name) }) {
		return containers.ErrImageInUse
	}
	for _, c := range e.containers {
		if c.Spec.ImageID == seen.ID {
			return containers.ErrImageInUse
		}
	}
	if slices.ContainsFunc(e.images.layers, func(l layer) bool { return l.parentID == seen.ID }) {
		return containers.ErrImageInUse
	}
	e.images.layers = slices.DeleteFunc(e.images.layers, func(l layer) bool { return l.imageID == seen.ID })
	delete(e.images.byID, seen.ID)
	maps.DeleteFunc(e.images.ids, func(_ containers.ImageName, id string) bool { return id == seen.ID })
	return nil
}
