package kube

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/utils/lru"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
)

const (
	maxImages = 1024
	// missingFor is how long a name that was not found is not looked for again.
	missingFor = 15 * time.Second
)

// image is what a look has found.
type image struct {
	containers.Image
	name string
	// reference is what a pod names it by: its digest, if it came from a registry.
	reference string
}

// missing is a look that found no image.
type missing struct {
	err   error
	until time.Time
}

// images remembers what names stood for when they were first used, since each look takes a pod.
type images struct {
	names, ids, places *lru.Cache
	// looks has a channel for each name that is being looked up, which is closed when that has ended.
	looks *sync.Map
}

func newImages() images {
	return images{names: lru.New(maxImages), ids: lru.New(2 * maxImages), places: lru.New(maxPlaces), looks: new(sync.Map)}
}

func (m images) byID(id string) (image, bool) {
	found, ok := m.ids.Get(id)
	known, _ := found.(image)
	return known, ok
}

// of prefers the spec's own name, so that no caller's registry comes to serve another's pods.
func (m images) of(spec containers.Spec) (image, bool) {
	name, _ := containers.ParseImageName(spec.ImageName)
	found, _ := m.names.Get(name.String())
	if known, ok := found.(image); ok && known.ID == spec.ImageID {
		return known, true
	}
	return m.byID(spec.ImageID)
}

func (m images) remember(found image) {
	m.ids.Add(found.ID, found)
	m.names.Add(found.name, found)
}

func (m images) forget(stale image) { m.names.Remove(stale.name) }

// recall says whether the name needs no look.
func (m images) recall(name string) (_ containers.Image, known bool, _ error) {
	switch found, _ := m.names.Get(name); found := found.(type) {
	case image:
		m.remember(found)
		return found.Image, true, nil
	case missing:
		return containers.Image{}, time.Now().Before(found.until), found.err
	}
	return containers.Image{}, false, nil
}

// FindImage is part of [containers.Engine]. Those who ask for one name take turns, so that one pod serves them all.
func (e *Engine) FindImage(ctx context.Context, text string) (containers.Image, error) {
	if known, found := e.images.byID(text); found {
		return known.Image, nil
	}
	name, ok := containers.ParseImageName(text)
	if !ok || containers.IsImageID(text) {
		return containers.Image{}, noImage(api.CodeEngineUnavailable, "a node cannot find the image %s by an id; list it by a name or a digest", text)
	}
	for {
		if found, known, err := e.images.recall(name.String()); known {
			return found, err
		}
		done := make(chan struct{})
		other, busy := e.images.looks.LoadOrStore(name.String(), done)
		if !busy {
			defer close(done)
			defer e.images.looks.Delete(name.String())
			return e.lookUp(ctx, name)
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return containers.Image{}, ctx.Err()
		}
	}
}

// referenceTo pins a name to the digest that a node gave for it. An image that was loaded has none that another node would know.
func referenceTo(name containers.ImageName, imageID string) string {
	pinned, ok := containers.ParseImageName(imageID)
	_, ours := containers.BuiltLocally(name.String())
	if !ok || ours || name.Digest != "" || pinned.Digest == "" || pinned.Repository() != name.Repository() {
		return name.String()
	}
	return pinned.String()
}

// ownEnv leaves out what the pod and its runtime add to an image's variables.
func ownEnv(env []string) []string {
	return slices.DeleteFunc(env, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		added := name == "HOME" || name == "HOSTNAME" || variable == containers.NoGPUs
		return added || strings.HasPrefix(name, "KUBERNETES_") || strings.HasPrefix(name, "SANDBOXD_LINK_")
	})
}

// PullImage is FindImage, which pulls. The image is not the daemon's, and has no size that it knows.
func (e *Engine) PullImage(ctx context.Context, pull containers.Pull) (containers.Pulled, error) {
	found, err := e.FindImage(ctx, pull.Name)
	return containers.Pulled{Image: found}, err
}

// RemoveImage removes none, since each kubelet collects its own.
func (e *Engine) RemoveImage(context.Context, containers.Image) error {
	return containers.ErrImageInUse
}
