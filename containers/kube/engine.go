// Package kube runs sandboxes as pods. It is the only importer of Kubernetes'
// libraries, and is not a public API.
package kube

import (
	"context"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/pod"
)

const (
	// callPatience bounds one call to the API server.
	callPatience = 10 * time.Second
	// heartbeat is that of each link, which ends on both sides after three or four silent ones.
	heartbeat = 5 * time.Second
	// width is high, since a start is mostly a wait for some node.
	width = 64
)

// Engine is a [containers.Engine] on one namespace. It touches only pods that carry its instance's label.
type Engine struct {
	site   site
	server *server
	watch  *watch
	key    pod.Key
	images images
	// looking has the id of each pod that looks at an image, and hides that from List.
	looking sync.Map

	// ctx ends with Close, which waits for the workers.
	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
}

// New does not wait for the cluster to answer.
func New(instance string, cluster containers.Cluster) (*Engine, error) {
	server, err := connect(cluster)
	if err != nil {
		return nil, err
	}
	return newEngine(instance, cluster, server)
}

func newEngine(instance string, cluster containers.Cluster, server *server) (*Engine, error) {
	key, err := pod.NewKey()
	if err != nil {
		return nil, err
	}
	e := &Engine{server: server, key: key, images: newImages()}
	e.site = site{Cluster: cluster, instance: instance, pin: key.Pin(), ownPod: ownPod(cluster.Namespace)}
	e.ctx, e.stop = context.WithCancel(context.Background())
	e.watch, err = startWatch(e.ctx, server, e.site.selector())
	return e, err
}

// Close stops watching the cluster. It removes no sandbox's pod.
func (e *Engine) Close() error {
	e.workers.Wait()
	e.stop()
	return nil
}

// Describe is part of [containers.Engine].
func (e *Engine) Describe() containers.Description {
	return containers.Description{
		Kind:        api.EngineKubernetes,
		Name:        "Kubernetes",
		Lacks:       []string{api.FeaturePause, api.FeatureProject, api.FeatureSaveDisk},
		ListCommand: "kubectl get pods --namespace " + e.site.Namespace + " --selector " + labelInstance,
		Width:       width,
	}
}

// PrivatePaths is part of [containers.Engine].
func (e *Engine) PrivatePaths() []string {
	if e.site.Kubeconfig == "" {
		return nil
	}
	return []string{e.site.Kubeconfig}
}

// DiskQuota is part of [containers.Disks].
func (e *Engine) DiskQuota(context.Context) (api.DiskQuota, error) { return api.QuotaPoliced, nil }
