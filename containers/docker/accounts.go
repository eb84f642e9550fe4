package docker

import (
	"archive/tar"
	"context"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
)

// Docker and runc read an image's /etc/passwd and /etc/group as they start a container. A FIFO there
// blocks them for good, with a lock held that stops the removal of any image. So we look first.

const (
	passwdPath       = "/etc/passwd"
	groupPath        = "/etc/group"
	maxAccountsBytes = 16 << 20
	// maxSteps bounds the names that are looked at on the way to one file.
	maxSteps = 64
)

// mountedOver are the directories that hold something else at the start than they do in the image.
var mountedOver = []string{"/dev", "/proc", "/sys", path.Dir(agentTarget)}

// probeAccounts is checkAccounts for a container in which our own files would hide the image's. It looks in one that has none.
func (e *Engine) probeAccounts(ctx context.Context, docker *connection, spec containers.Spec, config *container.Config, host container.HostConfig) error {
	if spec.Disk != nil || e.bare.has(imagePlace{spec.ImageID, passwdPath}) {
		return nil
	}
	host.Mounts = slices.DeleteFunc(slices.Clone(host.Mounts), func(bind mount.Mount) bool { return path.Dir(bind.Target) == "/etc" })
	probe, err := docker.ContainerCreate(ctx, config, &host, nil, nil, e.site.name(spec.SandboxID))
	if err != nil {
		return e.failed(docker, "create the container", err)
	}
	if err := e.checkAccounts(ctx, docker, probe.ID, spec.ImageID); err != nil {
		return err
	}
	return e.removeContainer(ctx, probe.ID)
}

// checkAccounts refuses an image unless each of the two is missing, or leads to a regular file of the image.
func (e *Engine) checkAccounts(ctx context.Context, docker *connection, containerID, imageID string) error {
	place := imagePlace{imageID, passwdPath}
	if e.bare.has(place) {
		return nil
	}
	for _, name := range []string{passwdPath, groupPath} {
		harmless, err := isHarmless(ctx, docker, containerID, name)
		if err != nil {
			return e.failed(docker, "look at "+name+" in the image", err)
		}
		if !harmless {
			return api.Errorf(api.CodeUnenforceable, "image: its %s is not a regular file of at most 16 MiB, so Docker could not start it; use another image", name)
		}
	}
	e.bare.add(place)
	return nil
}

// isHarmless follows links itself, since Docker does not say which directories they pass through.
func isHarmless(ctx context.Context, docker *connection, containerID, name string) (bool, error) {
	dir, rest := path.Dir(name), []string{path.Base(name)} // Docker sees to it that /etc is a directory
	for step := 0; step < maxSteps && len(rest) > 0; step++ {
		here := path.Join(dir, rest[0])
		rest = rest[1:]
		if slices.Contains(mountedOver, here) {
			return false, nil
		}
		found, err := docker.ContainerStatPath(ctx, containerID, here)
		switch {
		case errdefs.IsNotFound(err):
			dir = here // Docker goes on past what is missing, as far as a later ".."
			if !slices.Contains(rest, "..") {
				return true, nil
			}
		case err != nil:
			return false, err
		case found.Mode.IsDir():
			dir = here
		case found.Mode&fs.ModeSymlink == 0:
			return len(rest) == 0 && found.Mode.IsRegular() && found.Size <= maxAccountsBytes, nil
		default:
			target, err := readLink(ctx, docker, containerID, here)
			if err != nil {
				return false, err
			}
			if path.IsAbs(target) {
				dir = "/"
			}
			rest = append(strings.FieldsFunc(target, func(char rune) bool { return char == '/' }), rest...)
		}
	}
	return false, nil
}

func readLink(ctx context.Context, docker *connection, containerID, name string) (target string, err error) {
	archive, _, err := docker.CopyFromContainer(ctx, containerID, name)
	if err != nil {
		return "", err
	}
	defer archive.Close()
	header, err := tar.NewReader(archive).Next()
	if err != nil {
		return "", err
	}
	return header.Linkname, nil
}
