package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"sync"

	"github.com/containerd/errdefs"

	"github.com/sandboxd/sandboxd/api"
)

// barePlaces remembers where images have nothing that matters, which is nearly everywhere, so that only an image's first start asks.
type barePlaces struct {
	mu     sync.Mutex
	places map[imagePlace]bool
}

type imagePlace struct{ imageID, dir string }

const maxBarePlaces = 4096

func (b *barePlaces) has(place imagePlace) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.places[place]
}

func (b *barePlaces) add(place imagePlace) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.places == nil || len(b.places) >= maxBarePlaces {
		b.places = map[imagePlace]bool{}
	}
	b.places[place] = true
}

// ImageFiles relies on Docker's copy seeing no tmpfs.
func (i *instance) ImageFiles(ctx context.Context, dir string) (io.ReadCloser, error) {
	e := i.engine
	place := imagePlace{i.record.ImageID, dir}
	if e.bare.has(place) {
		return nil, nil
	}
	docker, err := e.connect(ctx)
	if err != nil {
		return nil, err
	}
	// With the dot, names start inside the directory, and a link to one is followed.
	archive, _, err := docker.CopyFromContainer(ctx, i.id, dir+"/.")
	if errdefs.IsNotFound(err) {
		// Not every runtime makes a mount point in the root. The answer is the same for a container that has gone.
		if _, err = docker.ContainerStatPath(ctx, i.id, "/"); err == nil {
			e.bare.add(place)
			return nil, nil
		}
	}
	if err != nil {
		return nil, e.failed(docker, "read the image's files in "+dir, err)
	}
	var start bytes.Buffer
	entries := tar.NewReader(io.TeeReader(archive, &start))
	for range 2 { // the first is the directory itself
		_, err = entries.Next()
	}
	if err == nil {
		return readCloser{io.MultiReader(&start, archive), archive}, nil
	}
	_ = archive.Close()
	if !errors.Is(err, io.EOF) {
		return nil, e.failed(docker, "read the image's files in "+dir, err)
	}
	e.bare.add(place)
	return nil, nil
}

type readCloser struct {
	io.Reader
	io.Closer
}

// checkAgentPath refuses an image with a link on the way to the agent. Links are followed once
// to mount it and again to run it, and an image can make the two differ. Its own program would then run, and report.
func (e *Engine) checkAgentPath(ctx context.Context, docker *connection, containerID, imageID string) error {
	place := imagePlace{imageID, agentTarget}
	if e.bare.has(place) {
		return nil
	}
	for _, name := range []string{path.Dir(agentTarget), agentTarget} {
		found, err := docker.ContainerStatPath(ctx, containerID, name)
		if err != nil && !errdefs.IsNotFound(err) {
			return e.failed(docker, "look at "+name+" in the image", err)
		}
		if found.Mode&fs.ModeSymlink != 0 {
			return api.Errorf(api.CodeUnenforceable, "image: it has a link at %s, where the sandbox's agent goes; use another image", name)
		}
	}
	e.bare.add(place)
	return nil
}
