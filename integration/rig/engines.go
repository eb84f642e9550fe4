package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Namespace is where the pods of the suites' daemons go. scripts/kube/test installs the chart there.
const Namespace = "sandboxd-suites"

// Kubeconfig has the rights of the chart's daemon. It is empty unless the tests run on Kubernetes.
func Kubeconfig() string { return os.Getenv("SANDBOXD_TEST_KUBECONFIG") }

// Kube says whether every daemon's sandboxes are pods.
func Kube() bool { return Kubeconfig() != "" }

// ByEngine picks between two expectations.
func ByEngine[T any](onDocker, onKubernetes T) T {
	if Kube() {
		return onKubernetes
	}
	return onDocker
}

// withCluster adds the cluster to a configuration, unless that names one.
func withCluster(config string) string {
	if !Kube() || strings.Contains(config, "kubernetes:") {
		return config
	}
	return inBlocks(config) + fmt.Sprintf("\nkubernetes: {namespace: %s, kubeconfig: %q, accept_unverified: [pids_limit]}\n", Namespace, Kubeconfig())
}

// Kubectl runs it as the cluster's admin. It must succeed.
func Kubectl(t testing.TB, namespace string, args ...string) string {
	t.Helper()
	return Output(t, exec.Command("kubectl", append([]string{"--namespace", namespace}, args...)...))
}

// Pods returns the names of a daemon's pods, in any state.
func Pods(t testing.TB, namespace, instance string) []string {
	t.Helper()
	return strings.Fields(Kubectl(t, namespace, "get", "pods", "--selector", "sandboxd.instance="+instance, "--output", "jsonpath={.items[*].metadata.name}"))
}

// Cluster runs a verb of scripts/kube/cluster that must succeed. On any other cluster it skips the test.
func Cluster(t testing.TB, args ...string) string {
	t.Helper()
	NeedPrivateCluster(t)
	return Output(t, exec.Command(os.Getenv("SANDBOXD_TEST_CLUSTER"), args...))
}

// NeedPrivateCluster skips a test that works on the nodes.
func NeedPrivateCluster(t testing.TB) {
	t.Helper()
	if os.Getenv("SANDBOXD_TEST_CLUSTER") == "" {
		t.Skip("needs the private cluster")
	}
}

// LoadOnNodes gives the cluster, if there is one, an image of Docker's.
func LoadOnNodes(t testing.TB, name string) {
	t.Helper()
	if !Kube() {
		return
	}
	archive := filepath.Join(t.TempDir(), "image.tar")
	Docker(t, "save", "--output", archive, name)
	Cluster(t, "load", archive)
}

// RemoveFromOutside ends a sandbox's container or pod behind its daemon's back.
func RemoveFromOutside(t testing.TB, containerID string) {
	t.Helper()
	if Kube() {
		Kubectl(t, Namespace, "delete", "pod", "--wait=false", containerID)
		return
	}
	Docker(t, "kill", containerID)
}

// PodCgroup returns a file of a pod's cgroup, as its node has it.
func PodCgroup(t testing.TB, namespace, pod, file string) string {
	t.Helper()
	node, uid, _ := strings.Cut(Kubectl(t, namespace, "get", "pod", pod, "--output", "jsonpath={.spec.nodeName} {.metadata.uid}"), " ")
	controller, _, _ := strings.Cut(file, ".")
	return Cluster(t, "on", node, "cat", filepath.Join("/sys/fs/cgroup", controller, "kubepods", "pod"+uid, file))
}

// PodPids is the podPidsLimit of the private cluster, which stands in for every sandbox's own.
const PodPids = 512

func (b Box) confirmPodLimits() {
	t := b.caller.t
	t.Helper()
	var memoryBytes, pids int64
	_, err := fmt.Sscan(PodCgroup(t, Namespace, b.ContainerID, "memory.limit_in_bytes")+" "+PodCgroup(t, Namespace, b.ContainerID, "pids.max"), &memoryBytes, &pids)
	if err != nil || memoryBytes > b.Limits.MemoryBytes+16<<20 || pids != PodPids {
		t.Fatalf("the pod's cgroup allows %d bytes and %d pids, want about %d and %d: %v", memoryBytes, pids, b.Limits.MemoryBytes, PodPids, err)
	}
}

// PlantStray makes what a kill between create and start leaves, which never ends by itself. sandboxID may be empty.
func (d *Daemon) PlantStray(sandboxID string) {
	d.t.Helper()
	instance, sandbox := "sandboxd.instance="+d.Instance, "sandboxd.sandbox="+sandboxID
	if Kube() {
		Kubectl(d.t, Namespace, "run", "stray-"+d.Instance, "--labels", instance+","+sandbox, "--image", "sandboxd/absent", "--image-pull-policy", "Never")
		return
	}
	Docker(d.t, "create", "--rm", "--label", instance, "--label", sandbox, "sandboxd/base")
}

// Record returns all that the engine keeps of a container or a pod.
func Record(t testing.TB, containerID string) string {
	t.Helper()
	if Kube() {
		return Kubectl(t, Namespace, "get", "pod", containerID, "--output", "json")
	}
	return Docker(t, "inspect", containerID)
}

// AwaitNoneRunning is for a daemon that was killed. Docker then removes its containers, and a cluster keeps the records of its pods.
func (d *Daemon) AwaitNoneRunning() {
	d.t.Helper()
	if !Kube() {
		d.AwaitNoContainers()
		return
	}
	Eventually(d.t, "every pod has ended", func() bool {
		const unfinished = "status.phase!=Succeeded,status.phase!=Failed"
		return Kubectl(d.t, Namespace, "get", "pods", "--selector", "sandboxd.instance="+d.Instance, "--field-selector", unfinished, "--output", "name") == ""
	})
}
