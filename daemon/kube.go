//go:build kube

package daemon

import (
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/kube"
)

// kubeEngine has nothing to lay out, since each pod copies the agent from an image.
type kubeEngine struct{ *kube.Engine }

func (kubeEngine) Prepare(string) error { return nil }
func (kubeEngine) catchUp() error       { return nil }
func (e kubeEngine) Clear() error       { return e.Close() }

func openCluster(instance string, cluster containers.Cluster) (engine, error) {
	opened, err := kube.New(instance, cluster)
	return kubeEngine{opened}, err
}
