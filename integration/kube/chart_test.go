//go:build integration && kube

package kube_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// tryTCP is a script that prints what comes of a connection.
func tryTCP(host string, port int) string {
	return fmt.Sprintf(`timeout 2 bash -c 'exec 3<>/dev/tcp/%s/%d' 2>/dev/null && echo reached || echo closed`, host, port)
}

func TestTheChartGivesClosedSandboxesOnBothNodes(t *testing.T) {
	t.Parallel()
	rig.NeedPrivateCluster(t)
	r := install(t)
	boxes := map[string]rig.Box{}
	for try := 0; try < 12 && len(boxes) < 2; try++ {
		box := r.Box(api.Spec{Limits: api.Limits{CPUs: 4}})
		boxes[r.field(box.ContainerID, ".spec.nodeName")] = box
	}
	if len(boxes) < 2 {
		t.Fatalf("all sandboxes are on one node: %v", boxes)
	}

	neighbour := boxes["n1"]
	neighbour.Out(`python3 -m http.server 8000 >/dev/null 2>&1 &`)
	rig.Eventually(t, "the neighbour serves", func() bool { return neighbour.Out(tryTCP("127.0.0.1", 8000)) == "reached" })
	for _, box := range boxes {
		box.Want(`git init -q . && git status --short && id -un && hostname`, "sandbox\nsandbox")
		box.Want(`env | grep -c KUBERNETES; ls /var/run/secrets 2>&1 | grep -c 'No such'`, "0\n1")
		box.Want(`for log in /dev/termination-log /.sandboxd-*/log; do (echo x >$log) 2>/dev/null || echo refused; done`, "refused\nrefused")
		box.Want(`python3 -c 'import socket; socket.socket(socket.AF_INET6)' 2>&1 | grep -c 'not supported'`, "1")
		box.Want(tryTCP(r.field(daemonPod, ".status.podIP"), 7443), "closed")
		box.Want(tryTCP(r.field(box.ContainerID, ".status.hostIP"), 10250), "closed")
		box.Want(tryTCP("127.0.0.1", 61079), "closed") // the agent has stopped listening
		wantOnlyPidsUnverified(t, r, box)
		rig.WantText(t, r.field(box.ContainerID, ".metadata.ownerReferences[0].name")+" "+r.field(box.ContainerID, ".status.qosClass"), daemonPod, "Guaranteed")
	}
	boxes["n2"].Want(tryTCP(r.field(neighbour.ContainerID, ".status.podIP"), 8000), "closed")

	rig.WantText(t, r.kubectl("exec", daemonPod, "--", "sandboxctl", "info"), "KUBERNETES", "pause, project, save_disk")
}

func wantOnlyPidsUnverified(t *testing.T, r *release, box rig.Box) {
	t.Helper()
	attestation, err := r.Attestation(t.Context(), box.ID)
	rig.Check(t, err)
	var names, unverified []string
	for _, check := range attestation.Checks {
		names = append(names, check.Name)
		if check.Unverified {
			unverified = append(unverified, check.Name)
		}
	}
	policy := attestation.Policy
	if !attestation.Passed || policy.Engine != api.EngineKubernetes || !slices.Equal(unverified, []string{"pids_limit"}) || !slices.Equal(policy.Unverified, unverified) {
		t.Errorf("attestation = %+v", attestation)
	}
	rig.WantText(t, strings.Join(names, " "), "network_canary", "network_node", "network_services", "pod_host_access")
}

func TestTheChartsDaemonMayOnlyMakeAndRemovePodsOfItsNamespace(t *testing.T) {
	t.Parallel()
	for _, right := range []string{
		"get secrets", "create pods --subresource=exec", "patch pods", "delete networkpolicies", "list nodes", "create pods --namespace=default",
	} {
		args := append([]string{"--kubeconfig", rig.Kubeconfig(), "--namespace", rig.Namespace, "auth", "can-i"}, strings.Fields(right)...)
		if answer, _ := exec.Command("kubectl", args...).Output(); string(answer) != "no\n" {
			t.Errorf("can it %s? %q", right, answer)
		}
	}
}

func TestTheChartRefusesValuesThatWouldLeaveItOpen(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{"tlsSecret=tls": "set keysSecret", "keysSecret=keys": "set tlsSecret"} {
		out, err := exec.Command("helm", "template", "sandboxd", chart, "--set", values).CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) {
			t.Errorf("with only %s: %v: %.300s", values, err, out)
		}
	}
}

func TestThePoolReuseAndWaitingKeepAPodsStartOffTheCallersPath(t *testing.T) {
	t.Parallel()
	r := install(t, "config.profiles.default.pool=1,config.profiles.default.reuse=owner,config.quotas.sandboxes=1")
	r.AwaitPool(1)
	pooled := r.sandboxPods()

	results := make(chan string)
	for range 20 {
		go func() {
			request := api.Run{Sandbox: api.Spec{WaitSeconds: 60}, Command: api.Command{Shell: `ls -A /workspace /tmp | wc -l; touch trace /tmp/trace`}}
			result, err := r.Run(t.Context(), request)
			results <- fmt.Sprint(result.Stdout, err)
		}()
	}
	for range 20 {
		if got := <-results; got != "3\n<nil>" {
			t.Errorf("a run gave %q, want two empty places", got)
		}
	}

	for _, event := range r.Logged(api.EventSandboxCreated) {
		if !slices.ContainsFunc(pooled, func(pod string) bool { return strings.Contains(string(event.Data), strings.TrimPrefix(pod, "pod/")) }) {
			t.Errorf("a run did not get the pod that was pooled, %v: %s", pooled, event.Data)
		}
	}
}

func TestAKeyThatLeavesTheSecretStopsWorkingAndNoSandboxEnds(t *testing.T) {
	t.Parallel()
	r := install(t)
	box := r.Box(api.Spec{})
	ann := r.listener.Caller(t, "ann")
	_, err := ann.Info(t.Context())
	rig.Check(t, err)

	r.setKeys("admin")

	rig.Eventually(t, "the key is refused", func() bool {
		// The kubelet would bring the change within a minute. A change to the pod has it look now.
		r.kubectl("annotate", "pod", daemonPod, "--overwrite", "nudge="+rig.NewImageName())
		_, err := ann.Info(t.Context())
		return api.CodeOf(err) == api.CodeUnauthenticated
	})
	box.Want("echo alive", "alive")
}
