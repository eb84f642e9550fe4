//go:build integration && kube

package kube_test

import (
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/enginetest"
	"github.com/sandboxd/sandboxd/containers/kube"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func newEngine(t *testing.T) *kube.Engine {
	cluster := containers.Cluster{Namespace: rig.Namespace, Kubeconfig: rig.Kubeconfig(), AgentImage: "sandboxd/daemon"}
	engine, err := kube.New(strings.ToLower(rand.Text()), cluster)
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, engine.Close()) })
	return engine
}

func TestContractIsKeptByKubernetes(t *testing.T) {
	t.Parallel()
	enginetest.Run(t, func(t *testing.T) enginetest.Subject {
		return enginetest.Subject{Engine: newEngine(t), Kill: func(instance containers.Instance) { rig.RemoveFromOutside(t, instance.ID()) }}
	})
}

func TestAPodEndsAtItsDeadlineWhateverItsDaemonDoes(t *testing.T) {
	t.Parallel()
	engine := newEngine(t)
	image, err := engine.FindImage(t.Context(), "sandboxd/base")
	rig.Check(t, err)
	instance, err := engine.Start(t.Context(), containers.Spec{
		SandboxID: "short", ImageID: image.ID, UID: containers.UID, GID: containers.UID,
		Limits: api.Limits{MemoryBytes: 64 << 20, CPUs: 1}, Lifetime: 45 * time.Second,
	})
	rig.Check(t, err)

	select {
	case <-instance.Link().Done():
	case <-time.After(4 * rig.Patience):
		t.Error("the pod has outlived its deadline")
	}

	rig.WantText(t, instance.Ending(t.Context()).Detail, "DeadlineExceeded")
	rig.Check(t, engine.Remove(t.Context(), "short"))
}
