//go:build integration && kube

package kube_test

import (
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestTheChartsDaemonTakesEveryWorkloadWithItWhenKilled(t *testing.T) {
	t.Parallel()
	r := install(t)
	b := r.busy()

	r.signalDaemon("KILL")

	b.awaitDeath(t)
	if result, err := b.result(); err == nil {
		t.Errorf("the command's caller was given %+v", result)
	}
	r.awaitDaemon()
	b.AwaitGone(api.EndDaemonStopped)
	r.awaitNoPods()
}

func TestADeletedDaemonEndsItsSandboxesAndItsSuccessorHasItsFiles(t *testing.T) {
	t.Parallel()
	r := install(t)
	b := r.busy()
	r.Box(api.Spec{Persist: "kept"}).Out("echo mine >/workspace/f")

	r.kubectl("delete", "pod", daemonPod)

	b.awaitDeath(t)
	result, err := b.result()
	rig.Check(t, err)
	rig.WantOutcome(t, result, api.OutcomeSandboxLost)
	rig.WantText(t, result.Message, "daemon stopped")
	r.awaitNoPods()
	r.awaitDaemon()
	b.AwaitGone(api.EndDaemonStopped)
	r.Box(api.Spec{Persist: "kept"}).Want("cat /workspace/f", "mine")
}

func TestUninstallingLeavesNothing(t *testing.T) {
	t.Parallel()
	r := install(t, "config.profiles.default.pool=2")
	b := r.busy()
	r.AwaitPool(2)

	r.helm("uninstall", "sandboxd")

	b.awaitDeath(t)
	rig.Eventually(t, "no pod at all is left", func() bool { return r.kubectl("get", "pods", "--output", "name") == "" })
}

func TestWithNoDaemonEverAgainTheHeartbeatAndTheOwnerLeaveNothing(t *testing.T) {
	t.Parallel()
	r := install(t)
	b := r.busy()
	r.kubectl("delete", "statefulset", "sandboxd", "--cascade=orphan")

	r.signalDaemon("STOP") // its connections stay open, as those of a host that has lost power

	b.awaitDeath(t)
	r.kubectl("delete", "pod", daemonPod, "--grace-period=1")
	r.awaitNoPods()
}

func TestASuccessorNeverRunsBesideADaemonThatWasForcedOut(t *testing.T) {
	t.Parallel()
	r := install(t)
	box := r.Box(api.Spec{})
	// A second pod on the same volume is what a forced deletion gives, for as long as the first one's node has not heard of that.
	spec := r.field(daemonPod, ".spec")

	r.send(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "successor"}, "spec": `+spec+`}`, "create")

	rig.Eventually(t, "the successor has refused to run", func() bool {
		return strings.Contains(r.field("successor", ".status.containerStatuses[0]"), "another sandboxd is using it")
	})
	box.Want("echo alive", "alive")
}
