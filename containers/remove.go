package containers

import (
	"context"
	"os"
	"strconv"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"
)

// Remove returns nil only when Docker says that the sandbox's container does not exist.
func (e *Engine) Remove(ctx context.Context, sandboxID string) error {
	if err := e.removeContainer(ctx, e.site.name(sandboxID)); err != nil {
		return err
	}
	// On a read-only disk this fails, and the next start clears the directory.
	_ = os.RemoveAll(e.site.linkDir(sandboxID))
	return nil
}

func (e *Engine) removeContainer(ctx context.Context, name string) error {
	release, err := take(ctx, e.removals)
	if err != nil {
		return err
	}
	defer release()
	docker, err := e.connect(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, changeTimeout/3)
	defer cancel()
	for {
		err := docker.ContainerRemove(ctx, name, container.RemoveOptions{Force: true, RemoveVolumes: true})
		if err == nil || errdefs.IsNotFound(err) {
			return nil
		} else if !errdefs.IsConflict(err) {
			return e.failed(docker, "remove the container", err)
		}
		// AutoRemove got there first. Let it finish, then ask again.
		waitCtx, stop := context.WithTimeout(ctx, time.Second)
		removed, failed := docker.ContainerWait(waitCtx, name, container.WaitConditionRemoved)
		select {
		case <-removed:
		case <-failed:
			time.Sleep(5 * time.Millisecond)
		}
		stop()
	}
}

// Listed is a container of this instance.
type Listed struct{ ContainerID, SandboxID string }

// List returns every container that carries this instance's label, running or not.
func (e *Engine) List(ctx context.Context) ([]Listed, error) {
	docker, err := e.reconnect(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	found, err := docker.ContainerList(ctx, container.ListOptions{
		All: true, Filters: filters.NewArgs(filters.Arg("label", labelInstance+"="+e.site.instance)),
	})
	if err != nil {
		return nil, e.failed(docker, "list containers", err)
	}
	var listed []Listed
	for _, summary := range found {
		if summary.Labels[labelInstance] == e.site.instance {
			listed = append(listed, Listed{summary.ID, summary.Labels[labelSandbox]})
		}
	}
	return listed, nil
}

// RemoveListed removes a container that List found, whatever it is named.
func (e *Engine) RemoveListed(ctx context.Context, listed Listed) error {
	return e.removeContainer(ctx, listed.ContainerID)
}

// OutOfMemory says whether a container that has just ended was ended by the
// kernel for lack of memory. AutoRemove takes its record and its cgroup, so
// only Docker's recent events can tell. In doubt the answer is no.
func (e *Engine) OutOfMemory(ctx context.Context, containerID string) bool {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout) // a busy Docker reports a death seconds late
	defer cancel()
	docker, err := e.connect(ctx)
	if err != nil {
		return false
	}
	messages, failed := docker.Events(ctx, events.ListOptions{
		Since:   strconv.FormatInt(time.Now().Add(-10*time.Second).Unix(), 10),
		Filters: filters.NewArgs(filters.Arg("container", containerID)),
	})
	var oom, killed bool
	for !oom || !killed {
		select {
		case <-failed:
			return false
		case message := <-messages:
			switch message.Action {
			case events.ActionOOM:
				oom = true
			case events.ActionDie:
				killed = message.Actor.Attributes["exitCode"] == "137"
			case events.ActionKill, events.ActionDestroy:
				return false
			}
		}
	}
	return true
}
