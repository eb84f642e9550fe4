package kube

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"
)

// maxNodeAddresses is two for each node of the largest cluster.
const maxNodeAddresses = 10_000

// watch knows this daemon's pods and the namespace's network policies, so that no call polls for them.
type watch struct {
	server         *server
	pods, policies cache.SharedIndexInformer
	// failure is the last that either informer had.
	failure atomic.Pointer[error]

	mu        sync.Mutex
	followers map[string]map[*follower]bool // by the pod's name
	// nodes has the address of each that has had a pod, the latest last.
	nodes []netip.Addr
}

// follower is told of one pod. Its functions must not block.
type follower struct {
	// seen gets each state of the pod, and last the one in which it was removed.
	seen func(pod *corev1.Pod, gone bool)
	// policiesChanged may be nil.
	policiesChanged func()
}

func startWatch(ctx context.Context, server *server, selector string) (*watch, error) {
	ours := func(options *metav1.ListOptions) { options.LabelSelector = selector }
	pods := cache.NewFilteredListWatchFromClient(server.core, "pods", server.namespace, ours)
	policies := cache.NewListWatchFromClient(server.networking, "networkpolicies", server.namespace, fields.Everything())
	w := &watch{
		server: server, followers: map[string]map[*follower]bool{},
		pods:     cache.NewSharedIndexInformer(pods, &corev1.Pod{}, 0, nil),
		policies: cache.NewSharedIndexInformer(policies, &networkingv1.NetworkPolicy{}, 0, nil),
	}
	noteFailure := func(_ *cache.Reflector, err error) { w.failure.Store(&err) }
	_, podsErr := w.pods.AddEventHandler(onEach(w.podChanged))
	_, policiesErr := w.policies.AddEventHandler(onEach(w.policyChanged))
	err := errors.Join(podsErr, policiesErr, w.pods.SetTransform(slim), w.pods.SetWatchErrorHandler(noteFailure), w.policies.SetWatchErrorHandler(noteFailure))
	go w.pods.RunWithContext(ctx)
	go w.policies.RunWithContext(ctx)
	return w, err
}

func onEach(changed func(object any, gone bool)) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { changed(object, false) },
		UpdateFunc: func(_, object any) { changed(object, false) },
		DeleteFunc: func(object any) {
			if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = missed.Obj
			}
			changed(object, true)
		},
	}
}

// slim drops what is not read again, which is most of a pod.
func slim(object any) (any, error) {
	if pod, ok := object.(*corev1.Pod); ok {
		pod.ManagedFields = nil
		pod.Spec = corev1.PodSpec{NodeName: pod.Spec.NodeName}
		for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
			for i, status := range statuses {
				statuses[i] = corev1.ContainerStatus{Name: status.Name, State: status.State, ImageID: status.ImageID}
			}
		}
	}
	return object, nil
}

func (w *watch) podChanged(object any, gone bool) {
	pod := object.(*corev1.Pod)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.noteNodes(nodeAddresses(pod))
	for f := range w.followers[pod.Name] {
		f.seen(pod, gone)
	}
}

// noteNodes needs w.mu.
func (w *watch) noteNodes(addresses []netip.Addr) {
	for _, address := range addresses {
		w.nodes = slices.DeleteFunc(w.nodes, func(known netip.Addr) bool { return known == address })
		w.nodes = append(w.nodes, address)
	}
	w.nodes = w.nodes[max(len(w.nodes)-maxNodeAddresses, 0):]
}

func nodeAddresses(pod *corev1.Pod) (addresses []netip.Addr) {
	for _, host := range pod.Status.HostIPs {
		if address, err := netip.ParseAddr(host.IP); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

func (w *watch) policyChanged(any, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, followers := range w.followers {
		for f := range followers {
			if f.policiesChanged != nil {
				f.policiesChanged()
			}
		}
	}
}

// follow tells f of what becomes of a pod from now on, until stop is called.
func (w *watch) follow(name string, f *follower) (stop func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.followers[name] == nil {
		w.followers[name] = map[*follower]bool{}
	}
	w.followers[name][f] = true
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.followers[name], f)
		if len(w.followers[name]) == 0 {
			delete(w.followers, name)
		}
	}
}

// ready returns nil once both informers have had their first list.
func (w *watch) ready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	for !w.pods.HasSynced() || !w.policies.HasSynced() {
		if failure := w.failure.Load(); failure != nil {
			return w.server.failed("list pods and network policies", *failure)
		}
		select {
		case <-ctx.Done():
			return w.server.failed("list pods and network policies", ctx.Err())
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}

func (w *watch) networkPolicies() (policies []*networkingv1.NetworkPolicy) {
	for _, object := range w.policies.GetStore().List() {
		policies = append(policies, object.(*networkingv1.NetworkPolicy))
	}
	return policies
}
