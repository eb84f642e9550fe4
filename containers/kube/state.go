package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
)

// state is the cluster's last word on a pod. Before its first, the pod is an empty one.
type state struct {
	pod  *corev1.Pod
	gone bool
}

func (s state) container(name string) corev1.ContainerStatus {
	for _, status := range slices.Concat(s.pod.Status.InitContainerStatuses, s.pod.Status.ContainerStatuses) {
		if status.Name == name {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

func (s state) condition(kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range s.pod.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}

func (s state) running() bool {
	return !s.over() && s.container(mainContainer).State.Running != nil && s.pod.Status.PodIP != ""
}

// dead says that the pod's node has seen the agent end, and with it every other process.
func (s state) dead() bool { return s.container(mainContainer).State.Terminated != nil }

func (s state) finished() bool {
	return s.pod.Status.Phase == corev1.PodSucceeded || s.pod.Status.Phase == corev1.PodFailed
}

// over says that the pod has ended, or is about to.
func (s state) over() bool { return s.dead() || s.finished() || s.disrupted() }

// disrupted says that somebody has decided to end it.
func (s state) disrupted() bool {
	return s.gone || s.pod.DeletionTimestamp != nil || s.pod.Status.Reason != ""
}

// ending is for a pod that is over.
func (s state) ending() containers.Ending {
	lost := func(format string, args ...any) containers.Ending {
		return containers.Ending{Reason: api.EndLost, Detail: fmt.Sprintf(format, args...)}
	}
	status := s.pod.Status
	node := s.pod.Spec.NodeName
	ended := cmp.Or(s.container(mainContainer).State.Terminated, &corev1.ContainerStateTerminated{})
	disruption := s.condition(corev1.DisruptionTarget)
	switch {
	case status.Reason == "Evicted" && pastOwnStorage(status.Message):
		return containers.Ending{Reason: api.EndDiskExceeded, Detail: tidy(status.Message)}
	case status.Reason == "Evicted":
		return lost("the node %s evicted its pod: %s", node, tidy(status.Message))
	case disruption.Status == corev1.ConditionTrue:
		return lost("its pod %s: %s", disruptionAs(disruption.Reason), tidy(disruption.Message))
	case status.Reason != "":
		return lost("the node %s ended its pod: %s: %s", node, status.Reason, tidy(status.Message))
	case s.disrupted():
		return lost("its pod was deleted")
	// The reason alone is also given if a command was killed for memory at some earlier time.
	case ended.Reason == "OOMKilled" && ended.ExitCode == 137:
		return containers.Ending{Reason: api.EndOOMKilled}
	case ended.Reason == "StartError":
		return lost("its container did not start on the node %s: %s", node, tidy(ended.Message))
	}
	return lost("its container on the node %s ended with the code %d", node, ended.ExitCode)
}

func disruptionAs(reason string) string {
	switch reason {
	case "EvictionByEvictionAPI":
		return "was evicted"
	case corev1.PodReasonPreemptionByScheduler:
		return "was preempted"
	case "DeletionByTaintManager", "DeletionByPodGC":
		return "lost its node"
	}
	return "was ended by the cluster"
}

// pastOwnStorage tells an eviction for the pod's own limit from one for the node's lack of space. They differ only in words.
func pastOwnStorage(message string) bool {
	return strings.Contains(message, "local storage usage exceeds") || strings.Contains(message, "exceeded its local ephemeral storage limit")
}
