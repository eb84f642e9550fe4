package docker

import (
	"context"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/containers"
)

// agentEnv returns the container's environment, which is the agent's alone: commands get theirs over the link.
//
// A runtime reads it too, and NVIDIA's and others add the host's devices for an image that asks
// by a variable. So each of the image's variables is unset, which to Docker is a name with no "=".
func agentEnv(imageEnv []string) []string {
	env := containers.AgentEnv()
	for _, variable := range imageEnv {
		name, _, _ := strings.Cut(variable, "=")
		ours := slices.ContainsFunc(env, func(own string) bool { return strings.HasPrefix(own, name+"=") })
		// An admin's docker exec needs the PATH.
		if name != "" && name != "PATH" && !ours {
			env = append(env, name)
		}
	}
	return env
}

// imageByID asks Docker once for each image, since what an id stands for never changes.
func (e *Engine) imageByID(ctx context.Context, docker *connection, id string) (containers.Image, error) {
	if known, found := docker.images.Load(id); found {
		return known.(containers.Image), nil
	}
	record, err := docker.ImageInspect(ctx, id)
	if err != nil {
		return containers.Image{}, e.failed(docker, "look up the container's image", err)
	}
	image := containers.Image{ID: id, SizeBytes: record.Size}
	if record.Config != nil {
		image.Env = record.Config.Env
	}
	docker.images.Store(id, image)
	return image, nil
}
