package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
)

const (
	// roomPatience is how long a pod may find no node. Pods that are being removed make room within it.
	roomPatience = 10 * time.Second
	// nodePatience is how long a pod may wait for a node to take it up.
	nodePatience = 30 * time.Second
	// startPatience bounds the whole start, of which a pull is the long part.
	startPatience = 5 * time.Minute
)

// awaitRunning returns the pod once its agent has been started, or says why that will not be.
func (i *instance) awaitRunning(ctx context.Context, image string) (*corev1.Pod, error) {
	began := time.Now()
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		state := i.current()
		if state.running() {
			return state.pod, nil
		}
		if err := state.hopeless(time.Since(began), image, i.engine.site.AgentImage); err != nil {
			return nil, err
		}
		if time.Since(began) > startPatience {
			return nil, api.Errorf(api.CodeEngineUnavailable, "the pod %s did not start within %v: %s", i.name, startPatience, i.lastEvent(ctx))
		}
		select {
		case <-i.changed:
		case <-ticker.C:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// hopeless returns why a pod that has been waited for so long will not start, or nil.
func (s state) hopeless(waited time.Duration, image, agentImage string) error {
	if s.over() {
		return s.endedEarly()
	}
	if waiting := s.container(initContainer).State.Waiting; cannotStart(waiting) {
		return refused("a node cannot start kubernetes.agent_image, %s: %s", agentImage, tidy(waiting.Message))
	}
	if waiting := s.container(mainContainer).State.Waiting; cannotStart(waiting) {
		return explainImage(image, s.pod.Spec.NodeName, waiting)
	}
	scheduled := s.condition(corev1.PodScheduled)
	switch {
	case scheduled.Status == corev1.ConditionFalse && waited > roomPatience:
		return api.Errorf(api.CodeEngineUnavailable, "the pod cannot be scheduled: %s; ask for lower limits, or try again later", tidy(scheduled.Message))
	case waited <= nodePatience:
	case s.pod.Spec.NodeName == "":
		return api.Errorf(api.CodeEngineUnavailable, "the pod was not scheduled within %v; check that the control plane is healthy", nodePatience)
	case s.pod.Status.StartTime == nil:
		return api.Errorf(api.CodeEngineUnavailable, "the node %s did not take the pod within %v; try again", s.pod.Spec.NodeName, nodePatience)
	}
	return nil
}

func cannotStart(waiting *corev1.ContainerStateWaiting) bool {
	if waiting == nil || strings.Contains(waiting.Message, "pull QPS exceeded") { // the kubelet's own brake, after which it tries again
		return false
	}
	return !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason)
}

func refused(format string, args ...any) error {
	return fmt.Errorf("%w: %w", containers.ErrRefused, api.Errorf(api.CodeEngineUnavailable, format, args...))
}

// explainImage has only the words of the node's runtime to tell a missing image from other failures.
func explainImage(image, node string, waiting *corev1.ContainerStateWaiting) error {
	said := tidy(waiting.Message)
	pulled := waiting.Reason == "ErrImagePull" || waiting.Reason == "ImagePullBackOff"
	switch {
	case waiting.Reason == "ErrImageNeverPull":
		return fmt.Errorf("%w: %w", containers.ErrNoImage, api.Errorf(api.CodeEngineUnavailable,
			"the image %s is not on the node %s, and a name under sandboxd/ is never pulled; load it on every node, or push it to a registry under another name", image, node))
	case pulled && (strings.Contains(said, ": not found") || strings.Contains(said, "manifest unknown")):
		return fmt.Errorf("%w: %w", containers.ErrNoImage, api.Errorf(api.CodeImageNotFound, "image: its registry does not have %s: %s", image, said))
	case pulled:
		return refused("the node %s cannot pull %s: %s", node, image, said)
	}
	return refused("the node %s cannot start a container of %s: %s: %s", node, image, waiting.Reason, said)
}

// endedEarly explains a pod that was over before its agent answered.
func (s state) endedEarly() error {
	if failed := s.container(initContainer).State.Terminated; failed != nil && failed.ExitCode != 0 && !s.disrupted() {
		return refused("kubernetes.agent_image did not install the agent: %s", tidy(failed.Reason+" "+failed.Message))
	}
	return api.Errorf(api.CodeEngineUnavailable, "the sandbox was lost before its agent answered: %s", s.ending().Detail)
}

// lastEvent is the only place where a node says what it is waiting for.
func (i *instance) lastEvent(ctx context.Context) string {
	server := i.engine.server
	var events corev1.EventList
	request := server.core.Get().Namespace(server.namespace).Resource("events").Param("fieldSelector", "involvedObject.name="+i.name)
	if do(ctx, request).Into(&events) != nil || len(events.Items) == 0 {
		return "the cluster gives no reason"
	}
	last := slices.MaxFunc(events.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	return tidy(last.Message)
}
