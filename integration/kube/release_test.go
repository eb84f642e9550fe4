//go:build integration && kube

// Package kube_test installs the chart on a real cluster, and does to that what
// happens to clusters. scripts/kube/test runs it.
package kube_test

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestMain(m *testing.M) {
	if !rig.Kube() {
		fmt.Fprintln(os.Stderr, "these tests need a cluster: run make test-kube")
		os.Exit(1)
	}
	os.Exit(rig.Main(m))
}

const (
	chart     = "../../scripts/kube/chart"
	daemonPod = "sandboxd-0"
	// onN2 keeps the sandboxes on the node that the daemon is not on.
	onN2 = "config.kubernetes.node_selector.kubernetes\\.io/hostname=n2"
)

// release is the chart in a namespace of its own, which admits only restricted pods. As a Caller it is the admin key, over TLS.
type release struct {
	*rig.Caller
	t         testing.TB
	namespace string
	listener  *rig.Listener
	// address is the daemon's pod's, to which the listener's own is relayed.
	address atomic.Pointer[string]
}

// install takes values as helm's --set does.
func install(t testing.TB, values ...string) *release {
	t.Helper()
	dir := rig.Dir(t)
	r := &release{t: t, namespace: "sandboxd-" + strings.ToLower(rand.Text()[:10]), listener: rig.NewListener(t, dir)}
	r.Caller = r.listener.Caller(t, "admin")
	r.kubectl("create", "namespace", r.namespace)
	t.Cleanup(r.remove)
	r.kubectl("label", "namespace", r.namespace, "pod-security.kubernetes.io/enforce=restricted")
	r.kubectl("create", "secret", "tls", "tls", "--cert", r.listener.CAFile, "--key", r.listener.CAFile+".key")
	r.setKeys("admin", "ann")
	values = append([]string{"keysSecret=keys,tlsSecret=tls,config.profiles.default.pool=0,config.kubernetes.accept_unverified={pids_limit}"}, values...)
	if os.Getenv("SANDBOXD_TEST_CLUSTER") != "" {
		values = append(values, "state.storageClassName="+r.provideVolume())
	}
	args := []string{"install", "sandboxd", chart}
	for _, value := range values {
		args = append(args, "--set", value)
	}
	r.helm(args...)
	relay(t, r.listener.Address, func() string { return *r.address.Load() })
	r.awaitDaemon()
	return r
}

// provideVolume stands in for a provisioner, and so puts the daemon on n1.
func (r *release) provideVolume() (class string) {
	dir := "/var/lib/" + r.namespace
	rig.Cluster(r.t, "on", "n1", "mkdir", dir)
	r.apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {
		storageClassName: %[1]s, capacity: {storage: 20Gi}, accessModes: [ReadWriteOnce], local: {path: %s},
		nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [n1]}]}]}}}}`, r.namespace, dir))
	return r.namespace
}

func (r *release) remove() {
	if r.t.Failed() {
		log, _ := exec.Command("kubectl", "--namespace", r.namespace, "logs", "--tail=30", daemonPod).CombinedOutput()
		r.t.Logf("the daemon's log ends:\n%s\n%s", log, r.kubectl("get", "pods", "--output=wide"))
	}
	r.kubectl("delete", "namespace", r.namespace, "--wait=false")
}

func (r *release) kubectl(args ...string) string {
	r.t.Helper()
	return rig.Kubectl(r.t, r.namespace, args...)
}

func (r *release) helm(args ...string) {
	r.t.Helper()
	rig.Output(r.t, exec.Command("helm", append(args, "--namespace", r.namespace)...))
}

// send gives kubectl an object on its standard input.
func (r *release) send(object string, args ...string) {
	r.t.Helper()
	command := exec.Command("kubectl", append(args, "--namespace", r.namespace, "--filename", "-")...)
	command.Stdin = strings.NewReader(object)
	rig.Output(r.t, command)
}

func (r *release) apply(object string) {
	r.t.Helper()
	r.send("---\n"+strings.ReplaceAll(object, "\t", " "), "apply")
}

func (r *release) setKeys(names ...string) {
	r.t.Helper()
	text := "keys:\n"
	for _, name := range names {
		text += fmt.Sprintf("  %s: {sha256: \"%x\", admin: %t}\n", name, sha256.Sum256([]byte(rig.KeyOf(name))), name == "admin")
	}
	r.apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {keys.yaml: %q}}", text))
}

// field reads a pod, and is empty if there is none.
func (r *release) field(pod, path string) string {
	r.t.Helper()
	return r.kubectl("get", "pod", pod, "--ignore-not-found", "--output", "jsonpath={"+path+"}")
}

func (r *release) awaitDaemon() {
	r.t.Helper()
	rig.Eventually(r.t, "the daemon serves, and has swept", func() bool {
		ip := r.field(daemonPod, ".status.podIP")
		if ip == "" {
			return false
		}
		r.address.Store(new(net.JoinHostPort(ip, "7443")))
		_, err := r.Info(r.t.Context())
		return err == nil
	})
}

// signalDaemon goes through the node, so that the cluster has no warning.
func (r *release) signalDaemon(signal string) {
	r.t.Helper()
	id := strings.TrimPrefix(r.field(daemonPod, ".status.containerStatuses[0].containerID"), "containerd://")
	rig.Cluster(r.t, "on", "n1", "ctr", "--namespace", "k8s.io", "tasks", "kill", "--signal", signal, id)
}

func (r *release) sandboxPods() []string {
	r.t.Helper()
	return strings.Fields(r.kubectl("get", "pods", "--selector", "sandboxd.role=sandbox", "--output", "name"))
}

func (r *release) awaitNoPods() {
	r.t.Helper()
	rig.Eventually(r.t, "no sandbox's pod is left", func() bool { return len(r.sandboxPods()) == 0 })
}

// relay stands in for a Service, which the private cluster has no proxy for.
func relay(t testing.TB, from string, to func() string) {
	listener, err := net.Listen("tcp", from)
	rig.Check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer near.Close()
				if far, err := net.DialTimeout("tcp", to(), link.Patience/5); err == nil {
					link.Relay(near.(*net.TCPConn), far.(*net.TCPConn))
				}
			}()
		}
	}()
}

// busy is a sandbox with a command under way, and a process that only the sandbox's end will stop.
type busy struct {
	rig.Box
	marker string
	// result waits for the command.
	result func() (api.Result, error)
}

type onOutput func()

func (o onOutput) Write(p []byte) (int, error) {
	o()
	return len(p), nil
}

func (r *release) busy() busy {
	r.t.Helper()
	rig.NeedPrivateCluster(r.t) // whose processes are this host's
	b := busy{Box: r.Box(api.Spec{}), marker: rand.Text()}
	b.Out(`setsid bash -c 'trap "" TERM HUP; while :; do sleep 1; done' ` + b.marker + ` >/dev/null 2>&1 &`)
	rig.Eventually(r.t, "its process runs", b.runs)
	var result api.Result
	var err error
	printed, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		command := api.Command{Shell: "echo ready; sleep 900", TimeoutSeconds: 900}
		result, err = r.ExecStream(r.t.Context(), b.ID, command, onOutput(sync.OnceFunc(func() { close(printed) })), io.Discard)
	}()
	select {
	case <-printed:
	case <-ended:
		r.t.Fatalf("the command ended at once: %+v, %v", result, err)
	}
	b.result = func() (api.Result, error) {
		<-ended
		return result, err
	}
	return b
}

func (b busy) runs() bool {
	lines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range lines {
		if line, _ := os.ReadFile(path); strings.HasSuffix(string(line), "\x00"+b.marker+"\x00") {
			return true
		}
	}
	return false
}

func (b busy) awaitDeath(t *testing.T) {
	t.Helper()
	rig.Eventually(t, "its process is dead", func() bool { return !b.runs() })
}

// wantLost holds the command's result, the sandbox's record and the next call's error to one cause.
func (r *release) wantLost(b busy, words ...string) {
	r.t.Helper()
	result, err := b.result()
	rig.Check(r.t, err)
	rig.WantOutcome(r.t, result, api.OutcomeSandboxLost)
	rig.WantText(r.t, result.Message, words...)
	now := b.Now()
	rig.WantText(r.t, string(now.EndReason)+" "+now.EndDetail, append(words, "lost ")...)
	_, err = r.Exec(r.t.Context(), b.ID, api.Command{Shell: "true"})
	rig.WantText(r.t, rig.WantError(r.t, err, api.CodeSandboxGone, words...).EndDetail, words...)
}
