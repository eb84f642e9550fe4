package kube

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/sandboxd/sandboxd/api"
)

func stateOf(t *testing.T, status string) state {
	return state{pod: decode[corev1.Pod](t, `{"spec": {"nodeName": "n1"}, "status": {`+status+`}}`)}
}

func containerState(list, name, state string) string {
	return `"` + list + `": [{"name": "` + name + `", "state": {` + state + `}}]`
}

func TestAnEndingHasItsRealCause(t *testing.T) {
	ended := func(how string) string {
		return containerState("containerStatuses", mainContainer, `"terminated": {`+how+`}`)
	}
	disrupted := func(reason string) string {
		return `"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "` + reason + `"}], ` + ended(`"exitCode": 137`)
	}
	for status, want := range map[string]string{
		ended(`"reason": "OOMKilled", "exitCode": 137`): "oom_killed ",
		ended(`"reason": "OOMKilled", "exitCode": 2`):   "lost its container on the node n1 ended with the code 2",
		ended(`"reason": "Error", "exitCode": 137`):     "lost its container on the node n1 ended with the code 137",
		disrupted("PreemptionByScheduler"):              "lost its pod was preempted",
		disrupted("DeletionByTaintManager"):             "lost its pod lost its node",

		`"reason": "Evicted", "message": "The node was low on resource: ephemeral-storage."`:                     "lost the node n1 evicted its pod: The node was low",
		`"reason": "Evicted", "message": "Container sandbox exceeded its local ephemeral storage limit \"1Gi\""`: "disk_exceeded ",
		`"reason": "Terminated", "message": "Pod was terminated\nin response to imminent node shutdown."`:        "lost the node n1 ended its pod: Terminated: Pod was terminated in",
	} {
		s := stateOf(t, status)
		ending := s.ending()
		if got := string(ending.Reason) + " " + ending.Detail; !s.over() || !strings.HasPrefix(got, want) {
			t.Errorf("%s\nends as %q, want %q", status, got, want)
		}
	}
}

func TestAPodThatWillNotStartSaysWhy(t *testing.T) {
	const started = `"startTime": "2026-01-01T00:00:00Z", `
	waits := func(reason, message string) string {
		return started + containerState("containerStatuses", mainContainer, `"waiting": {"reason": "`+reason+`", "message": "`+message+`"}`)
	}
	const noRoom = `"conditions": [{"type": "PodScheduled", "status": "False", "message": "0/2 nodes are available"}]`
	for _, c := range []struct {
		status string
		waited time.Duration
		code   api.Code
		words  string
	}{
		{waits("PodInitializing", ""), time.Minute, "", ""},
		{noRoom, time.Second, "", ""},
		{noRoom, time.Minute, api.CodeEngineUnavailable, "0/2 nodes"},
		{"", time.Minute, api.CodeEngineUnavailable, "the node n1 did not take"},
		{waits("ErrImagePull", "a:1: not found"), 0, api.CodeImageNotFound, "a:1"},
		{waits("ImagePullBackOff", "401 Unauthorized"), 0, api.CodeEngineUnavailable, "401"},
		{waits("CreateContainerError", "no such user"), 0, api.CodeEngineUnavailable, "no such user"},
		{containerState("initContainerStatuses", initContainer, `"waiting": {"reason": "ErrImageNeverPull"}`), 0, api.CodeEngineUnavailable, "agent_image"},
		{`"phase": "Failed", "reason": "OutOfcpu"`, 0, api.CodeEngineUnavailable, "OutOfcpu"},
	} {
		err := stateOf(t, c.status).hopeless(c.waited, "a:1", "agent")
		if api.CodeOf(err) != c.code || err != nil && !strings.Contains(err.Error(), c.words) {
			t.Errorf("%s\nafter %v gives %v, want %s and %q", c.status, c.waited, err, c.code, c.words)
		}
	}
}
