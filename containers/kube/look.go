package kube

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
)

// Kubernetes tells nothing of an image. So the daemon looks at one through a pod in which only the agent ever runs.

const (
	// A place's files are remembered if they are as small as a home's usual ones.
	maxPlaces     = 1024
	maxPlaceBytes = 64 << 10
)

// place is a directory of an image.
type place struct{ imageID, dir string }

func noImage(code api.Code, format string, args ...any) error {
	return fmt.Errorf("%w: %w", containers.ErrNoImage, api.Errorf(code, format, args...))
}

// look starts such a pod. The caller must call end, even after a failure.
func (e *Engine) look(ctx context.Context, reference string) (_ *instance, end func(), err error) {
	id := "look-" + strings.ToLower(rand.Text())
	e.looking.Store(id, nil)
	spec := containers.Spec{
		SandboxID: id, UID: containers.UID, GID: containers.UID, Limits: api.Limits{MemoryBytes: 128 << 20, CPUs: 0.5}, Lifetime: 3 * startPatience,
	}
	started, err := e.start(ctx, order{Spec: spec, image: reference, look: true})
	if err == nil {
		go started.link.Serve(func(link.Request, *link.Stream) {})
	}
	return started, func() {
		if started != nil {
			_ = started.link.Close()
		}
		e.workers.Go(func() {
			defer e.looking.Delete(id)
			_ = e.Remove(e.ctx, id) // or else the sweep does
		})
	}, err
}

func (e *Engine) lookUp(ctx context.Context, name containers.ImageName) (containers.Image, error) {
	pod, end, err := e.look(ctx, name.String())
	defer end()
	if errors.Is(err, containers.ErrNoImage) || errors.Is(err, containers.ErrRefused) {
		e.images.names.Add(name.String(), missing{err, time.Now().Add(missingFor)})
	}
	if err != nil {
		return containers.Image{}, err
	}
	seen, err := pod.link.Image(ctx)
	if err != nil {
		return containers.Image{}, lookFailed(ctx, name.String(), err)
	}
	id := pod.current().container(mainContainer).ImageID
	found := image{name: name.String(), reference: referenceTo(name, id), Image: containers.Image{
		ID: pod.record.ImageID, Names: []containers.ImageName{name}, Env: ownEnv(seen.Env), Volumes: volumesOf(seen.Mounts),
	}}
	if seen.WorkingDir != "/" {
		found.WorkingDir = seen.WorkingDir
	}
	// While there is a pod. After a failure, whoever needs the place asks again.
	for _, dir := range []string{link.Workspace, link.Home, link.GuestHome} {
		if archive, _ := e.readPlace(ctx, pod, place{found.ID, dir}); archive != nil {
			_ = archive.Close()
		}
	}
	e.images.remember(found)
	return found.Image, nil
}

func lookFailed(ctx context.Context, image string, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return api.Errorf(api.CodeEngineUnavailable, "the pod that looks at the image %s failed: %s", image, containers.Reason(err))
}

// volumesOf finds an image's VOLUMEs by the directories of the node that a runtime gives them.
func volumesOf(mounts []link.Mount) (volumes []string) {
	for _, mount := range mounts {
		top, _, _ := strings.Cut(strings.TrimPrefix(mount.Path, "/"), "/")
		if mount.Writable && !slices.Contains([]string{"", "proc", "sys", "dev"}, top) && !strings.HasPrefix(mount.Path, agentDirPrefix) {
			volumes = append(volumes, mount.Path)
		}
	}
	slices.Sort(volumes)
	return volumes
}

// ImageFiles is part of [containers.Instance].
func (i *instance) ImageFiles(ctx context.Context, dir string) (io.ReadCloser, error) {
	e := i.engine
	wanted := place{i.record.ImageID, dir}
	if known, found := e.images.places.Get(wanted); found {
		return fromMemory(known.([]byte)), nil
	}
	pod, end, err := e.look(ctx, i.image.reference)
	if err == nil && pod.record.ImageID != wanted.imageID {
		err = lookFailed(ctx, i.image.name, errors.New("its node has another image under that name"))
	}
	var archive io.ReadCloser
	if err == nil {
		archive, err = e.readPlace(ctx, pod, wanted)
	}
	if archive == nil {
		end()
		return nil, err
	}
	return stream{archive, end}, nil
}

// readPlace returns nil for a place that is missing or empty.
func (e *Engine) readPlace(ctx context.Context, pod *instance, wanted place) (io.ReadCloser, error) {
	download, err := pod.link.Pack(ctx, wanted.dir, false)
	if api.CodeOf(err) == api.CodeFileNotFound {
		e.images.places.Add(wanted, []byte(nil))
		return nil, nil
	}
	if err != nil {
		return nil, unreadable(ctx, wanted, err)
	}
	start, err := io.ReadAll(io.LimitReader(download, maxPlaceBytes+1))
	if err == nil && len(start) > maxPlaceBytes {
		return stream{io.MultiReader(bytes.NewReader(start), download), func() { _ = download.Close() }}, nil
	}
	_ = download.Close()
	if err != nil {
		return nil, unreadable(ctx, wanted, err)
	}
	if _, err := tar.NewReader(bytes.NewReader(start)).Next(); errors.Is(err, io.EOF) {
		start = nil
	}
	e.images.places.Add(wanted, start)
	return fromMemory(start), nil
}

func unreadable(ctx context.Context, wanted place, err error) error {
	if api.CodeOf(err) == "" {
		return lookFailed(ctx, wanted.imageID, err)
	}
	return api.Errorf(api.CodeUnenforceable, "image: the sandbox's user cannot read its files in %s: %s", wanted.dir, containers.Reason(err))
}

func fromMemory(archive []byte) io.ReadCloser {
	if archive == nil {
		return nil
	}
	return io.NopCloser(bytes.NewReader(archive))
}

// stream is a reader that holds something until it is closed.
type stream struct {
	io.Reader
	release func()
}

func (s stream) Close() error {
	s.release()
	return nil
}
