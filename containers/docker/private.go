package docker

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/system"
	"github.com/docker/docker/client"
)

// PrivatePaths returns Docker's socket, or the usual one if it has none. Once Docker has
// answered, as it has before any container starts, they include where it keeps its data.
func (e *Engine) PrivatePaths() []string {
	address := cmp.Or(os.Getenv(client.EnvOverrideHost), client.DefaultDockerHost)
	if !strings.HasPrefix(address, "unix://") {
		address = client.DefaultDockerHost
	}
	paths := []string{strings.TrimPrefix(address, "unix://")}
	if storage := e.storage.Load(); storage != nil {
		paths = append(paths, *storage...)
	}
	return paths
}

func storageOf(info system.Info, remapped bool) []string {
	root := info.DockerRootDir
	if remapped {
		root = filepath.Dir(root) // Docker names the directory in it that is this range of ids' own
	}
	paths := []string{root}
	if info.Containerd != nil { // from Docker 27 on
		paths = append(paths, info.Containerd.Address)
	}
	return slices.DeleteFunc(paths, func(path string) bool { return !filepath.IsAbs(path) })
}
