//go:build integration && kube

package kube_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// These harm the whole cluster, so none is parallel.

// harm does something to the cluster, and returns what undoes it. That is also called when the test ends.
func harm(t *testing.T, verb, cure string, args ...string) (undo func()) {
	t.Helper()
	rig.Cluster(t, append([]string{verb}, args...)...)
	undo = sync.OnceFunc(func() { rig.Cluster(t, append([]string{cure}, args...)...) })
	t.Cleanup(undo)
	return undo
}

func (r *release) awaitWork() {
	r.t.Helper()
	rig.Eventually(r.t, "a run works again", func() bool {
		result, err := r.Run(r.t.Context(), api.Run{Command: api.Command{Shell: "echo again"}})
		return err == nil && result.Stdout == "again\n"
	})
}

func TestANodeThatIsCutOffLosesItsSandboxes(t *testing.T) {
	r := install(t, onN2)
	b := r.busy()

	mend := harm(t, "cut", "mend", "n2")

	r.wantLost(b, "went silent", "n2")
	b.awaitDeath(t) // by its own heartbeat, since nothing can reach it
	if cleanup := b.Now().Cleanup; cleanup.Status != api.CleanupPending || cleanup.ContainerRemoved {
		t.Errorf("before any word from the node, the cleanup = %+v", cleanup)
	}
	b.AwaitGone(api.EndLost)
	r.awaitNoPods()
	mend()
	r.awaitWork()
}

func TestANodeThatDiesLosesItsSandboxes(t *testing.T) {
	r := install(t, onN2)
	b := r.busy()

	boot := harm(t, "kill", "boot", "n2")

	// The kernel outlives this node, and may close its connections. A real one would only go silent.
	r.wantLost(b, "n2")
	_, err := r.Create(t.Context(), api.Spec{})
	rig.WantError(t, err, api.CodeEngineUnavailable)
	b.AwaitGone(api.EndLost)
	r.awaitNoPods()
	boot()
	r.awaitWork()
}

func TestWhileTheAPIServerStallsSandboxesWorkAndNoAnswerIsWrong(t *testing.T) {
	r := install(t)
	kept, b := r.Box(api.Spec{}), r.busy()

	resume := harm(t, "stall", "resume")

	_, err := r.Create(t.Context(), api.Spec{})
	rig.WantError(t, err, api.CodeEngineUnavailable, "took too long")
	cleanup, err := r.Delete(t.Context(), b.ID)
	if rig.Check(t, err); cleanup.Status != api.CleanupPending || cleanup.ContainerRemoved {
		t.Errorf("with no word from the cluster, the cleanup = %+v", cleanup)
	}
	b.awaitDeath(t)
	if health, err := r.Health(t.Context(), false); err != nil || health.Healthy {
		t.Errorf("health = %+v, %v", health, err)
	}
	kept.Want("echo alive", "alive")
	resume()
	b.AwaitGone(api.EndDeleted)
	r.awaitWork()
	_, err = r.Delete(t.Context(), kept.ID)
	rig.Check(t, err)
	r.awaitNoPods() // the create that was given up may have made one
}

func TestAClusterThatEnforcesNoPolicyRunsNothing(t *testing.T) {
	r := install(t, onN2)

	strict := harm(t, "lax", "strict", "n2")

	_, err := r.Run(t.Context(), api.Run{Command: api.Command{Shell: "echo ran"}})
	rig.WantError(t, err, api.CodeAttestationFailed, "network_canary (expected unreachable, observed reached)", "network_node", "network_services", "install a network plugin")
	r.awaitNoPods()
	strict()
	r.awaitWork()
}

func TestAPreemptedSandboxIsLostAndSaysSo(t *testing.T) {
	r := install(t, onN2)
	b := r.busy()
	cores := r.kubectl("get", "node", "n2", "--output", "jsonpath={.status.allocatable.cpu}")

	r.apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: urgent}, spec: {
		priorityClassName: urgent, nodeSelector: {kubernetes.io/hostname: n2}, terminationGracePeriodSeconds: 1,
		securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}},
		containers: [{name: urgent, image: sandboxd/pause, imagePullPolicy: Never, resources: {requests: {cpu: %s}},
			securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]}}`, cores))

	r.wantLost(b, "was preempted")
	b.AwaitGone(api.EndLost)
	_, err := r.Create(t.Context(), api.Spec{})
	rig.WantError(t, err, api.CodeEngineUnavailable, "cannot be scheduled", "Insufficient cpu")
	r.kubectl("delete", "pod", "urgent")
	r.awaitNoPods()
}
