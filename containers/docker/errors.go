package docker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/client"
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
)

// A disk with less than this left counts as full: Docker has freed what a failed call had written.
const (
	leastFreeBytes  = 32 << 20
	leastFreeInodes = 256
)

// failed explains a call's failure, and drops the client: it negotiates only
// once, and the engine that answers next may be another.
func (e *Engine) failed(docker *connection, action string, err error) error {
	if errors.Is(err, context.Canceled) {
		return err
	}
	if e.current.CompareAndSwap(docker, nil) {
		_ = docker.Close()
	}
	err = unavailable(docker.Client, action, err)
	// Docker gives this cause only in words, so look at the disk itself.
	if errors.Is(err, containers.ErrRefused) && diskFull(docker.host.dataRoot) {
		return fmt.Errorf("%w: %w", containers.ErrDiskFull, err)
	}
	return err
}

func diskFull(dir string) bool {
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) != nil {
		return false
	}
	countsInodes := disk.Files > 0
	return disk.Bfree*uint64(disk.Bsize) < leastFreeBytes || countsInodes && disk.Ffree < leastFreeInodes
}

func unavailable(docker *client.Client, action string, err error) error {
	explain := func(advice string) error {
		return api.Errorf(api.CodeEngineUnavailable, "Docker at %s did not %s: %s", docker.DaemonHost(), action, advice)
	}
	switch {
	case errors.Is(err, os.ErrPermission):
		return explain("permission denied; add the daemon's user to the docker group")
	case errors.Is(err, context.DeadlineExceeded):
		return explain("it took too long; check that Docker is healthy")
	case client.IsErrConnectionFailed(err):
		return explain("it cannot be reached; start Docker, or set DOCKER_HOST")
	case answered(err):
		return fmt.Errorf("%w: %w", containers.ErrRefused, explain(err.Error()))
	}
	return explain(err.Error())
}

// answered says whether err came with an HTTP status, which the client turns into one of errdefs' classes.
func answered(err error) bool {
	classes := []error{
		errdefs.ErrInvalidArgument, errdefs.ErrUnauthenticated, errdefs.ErrPermissionDenied, errdefs.ErrNotFound, errdefs.ErrConflict,
		errdefs.ErrFailedPrecondition, errdefs.ErrResourceExhausted, errdefs.ErrInternal, errdefs.ErrNotImplemented, errdefs.ErrUnavailable,
	}
	return slices.ContainsFunc(classes, func(class error) bool { return errors.Is(err, class) })
}
