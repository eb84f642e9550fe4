package kube

import (
	"context"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
)

const (
	// removePatience is how long one call waits for the pod's node.
	removePatience = 15 * time.Second
	// lostPatience is how long after its deletion a pod stops waiting for a node that may never answer. Its heartbeat has run out by then.
	lostPatience = 8 * heartbeat
)

// Remove returns nil only when the cluster says that the sandbox's pod does not exist.
func (e *Engine) Remove(ctx context.Context, sandboxID string) error {
	return e.removePod(ctx, e.site.name(sandboxID))
}

// RemoveListed is part of [containers.Engine].
func (e *Engine) RemoveListed(ctx context.Context, listed containers.Listed) error {
	return e.removePod(ctx, listed.ContainerID)
}

func (e *Engine) removePod(ctx context.Context, name string) error {
	ended := make(chan struct{}, 1)
	defer e.watch.follow(name, &follower{seen: func(pod *corev1.Pod, gone bool) {
		if gone || (state{pod: pod}).finished() {
			select {
			case ended <- struct{}{}:
			default:
			}
		}
	}})()
	late := time.After(removePatience)
	var options metav1.DeleteOptions
	// The server drops a pod that has finished as soon as it is asked again, without waiting for the node's tidying up.
	for {
		var pod corev1.Pod
		err := do(ctx, e.server.pods(http.MethodDelete).Name(name).Body(&options)).Into(&pod)
		if apierrors.IsNotFound(err) {
			e.watch.awaitGone(ctx, name)
			return nil
		}
		if err != nil {
			return e.server.failed("delete the pod", err)
		}
		if options.GracePeriodSeconds == nil && needsNoWord(&pod) {
			options.GracePeriodSeconds = new(int64(0))
			continue
		}
		select {
		case <-ended:
		case <-time.After(heartbeat):
		case <-late:
			return api.Errorf(api.CodeEngineUnavailable, "the node %s has yet to confirm the end of the pod %s", pod.Spec.NodeName, name)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// needsNoWord says that a deleted pod can be forgotten without waiting for its node. One whose agent has not been seen to run never had a link.
func needsNoWord(pod *corev1.Pod) bool {
	agent := state{pod: pod}.container(mainContainer).State
	neverRan := agent.Running == nil && agent.Terminated == nil && pod.Status.Phase == corev1.PodPending
	return neverRan || pod.DeletionTimestamp != nil && time.Since(pod.DeletionTimestamp.Time) > lostPatience
}

// awaitGone gives the informer a moment to learn what the server has just said, so that List agrees with it.
func (w *watch) awaitGone(ctx context.Context, name string) {
	for try := 0; try < 100 && ctx.Err() == nil; try++ {
		if _, known, _ := w.pods.GetStore().GetByKey(w.server.namespace + "/" + name); !known {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// List returns every pod that carries this instance's label, running or not.
func (e *Engine) List(ctx context.Context) (listed []containers.Listed, err error) {
	// The informer says nothing of a server that has stopped answering.
	if err := do(ctx, e.server.pods(http.MethodGet).Param("limit", "1")).Error(); err != nil {
		return nil, e.server.failed("list pods", err)
	}
	if err := e.watch.ready(ctx); err != nil {
		return nil, err
	}
	for _, object := range e.watch.pods.GetStore().List() {
		pod := object.(*corev1.Pod)
		id := pod.Labels[labelSandbox]
		if _, looking := e.looking.Load(id); !looking {
			listed = append(listed, containers.Listed{ContainerID: pod.Name, SandboxID: id})
		}
	}
	return listed, nil
}
