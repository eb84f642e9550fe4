// Package kube runs sandboxes as pods. It is the only importer of Kubernetes'
// libraries, and is not a public API.
package kube

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/utils/lru"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/pod"
)

const (
	// callPatience bounds one call to the API server.
	callPatience = 10 * time.Second
	// heartbeat is that of each link, which ends on both sides after three or four silent ones.
	heartbeat = 5 * time.Second
	// width is above what the default quotas give one user, since a start is a wait for some node, which a pull makes long.
	width = 256
)

// Engine is a [containers.Engine] on one namespace. It touches only pods that carry its instance's label.
type Engine struct {
	site   site
	server *server
	watch  *watch
	key    pod.Key
	images images
	// services are those that every pod of the cluster may usually reach. kubelets has each node's that has answered the daemon.
	services []netip.AddrPort
	kubelets *lru.Cache
	// looking has the id of each pod that looks at an image, and hides that from List.
	looking sync.Map
	calls   singleflight.Group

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
	key, err := pod.NewKey()
	if err != nil {
		return nil, err
	}
	e := &Engine{server: server, key: key, images: newImages(), kubelets: lru.New(maxNodeAddresses)}
	if cluster.Kubeconfig == "" {
		e.services = ownServices()
	}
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

// Addresses is part of [containers.Addressed].
func (e *Engine) Addresses() (addresses []netip.Addr) {
	for _, service := range e.services {
		addresses = append(addresses, service.Addr())
	}
	e.watch.mu.Lock()
	defer e.watch.mu.Unlock()
	return append(addresses, e.watch.nodes...)
}
