package kube

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
)

// endingPatience is how long a node may take to say why a link has closed.
const endingPatience = 10 * time.Second

// instance is a [containers.Instance].
type instance struct {
	engine *Engine
	name   string
	image  image
	record record
	// daemon is the address at which the pod would reach the daemon.
	daemon netip.Addr
	// tried has the checks from the trial of its network.
	tried containers.Checks

	unfollow func()
	// changed is signalled after each change of the state, and exited closed once the agent is dead.
	changed, exited chan struct{}

	mu    sync.Mutex
	state state
	link  *link.Client
	// unguarded is why the pod is no longer kept off the network, or empty.
	unguarded string
}

// newInstance follows a pod that is about to be made, until it has gone.
func (e *Engine) newInstance(sandboxID string) *instance {
	i := &instance{
		engine: e, name: e.site.name(sandboxID), state: state{pod: new(corev1.Pod)},
		changed: make(chan struct{}, 1), exited: make(chan struct{}),
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.unfollow = e.watch.follow(i.name, &follower{seen: i.seen, policiesChanged: i.review})
	return i
}

func (i *instance) seen(pod *corev1.Pod, gone bool) {
	i.mu.Lock()
	i.state = state{pod, gone}
	if i.state.dead() && !isClosed(i.exited) {
		close(i.exited)
	}
	if gone {
		go i.unfollow()
	}
	i.mu.Unlock()
	i.review()
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// review ends the sandbox if the cluster has given its pod up, or would let it onto the network.
func (i *instance) review() {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.link != nil && i.unguarded == "" && !i.state.over() {
		_, i.unguarded = findGuard(i.engine.watch.networkPolicies(), i.state.pod.Labels)
	}
	if i.link != nil && (i.state.over() || i.unguarded != "") {
		go i.link.Close()
	}
	select {
	case i.changed <- struct{}{}:
	default:
	}
}

func (i *instance) setLink(agent *link.Client) {
	i.mu.Lock()
	i.link = agent
	i.mu.Unlock()
	i.review()
}

func (i *instance) current() state {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.state
}

func (i *instance) ID() string              { return i.name }
func (i *instance) Link() *link.Client      { return i.link }
func (i *instance) Exited() <-chan struct{} { return i.exited }

func (i *instance) Usage(ctx context.Context) (link.Usage, error) { return i.link.Usage(ctx) }

func (i *instance) Checks(want api.Policy) []api.Check {
	return append(i.record.checks(want), i.tried...)
}

func (i *instance) Ending(ctx context.Context) containers.Ending {
	ctx, cancel := context.WithTimeout(ctx, endingPatience)
	defer cancel()
	for {
		i.mu.Lock()
		now, unguarded := i.state, i.unguarded
		i.mu.Unlock()
		node := now.pod.Spec.NodeName
		switch {
		case unguarded != "":
			return containers.Ending{Reason: api.EndLost, Detail: "it was ended, since it could have had a network: " + unguarded}
		// A node tells that the container has ended before it tells that it evicted the pod.
		case now.finished() || now.disrupted() || now.dead() && ctx.Err() != nil:
			return now.ending()
		case errors.Is(i.link.Fault(), link.ErrSilent):
			return containers.Ending{Reason: api.EndLost, Detail: "its pod went silent; the node " + node + " is down or cut off from the daemon, or the pod has stalled"}
		case ctx.Err() != nil:
			return containers.Ending{Reason: api.EndLost, Detail: "its link closed, and the node " + node + " has not said why"}
		}
		select {
		case <-i.changed:
		case <-ctx.Done():
		}
	}
}

// underGVisor is an instance whose limits and usage only its node could show.
type underGVisor struct{ *instance }

// FromHost is part of [containers.Outside].
func (underGVisor) FromHost(report link.Report) link.Report {
	report.MemoryBytes, report.SwapBytes, report.CPUs, report.Pids = -1, -1, -1, -1
	return report
}

// RestartUsage is part of [containers.Outside].
func (underGVisor) RestartUsage() {}

func (underGVisor) Usage(context.Context) (link.Usage, error) {
	return link.Usage{}, api.Errorf(api.CodeUnenforceable, "a pod under gVisor does not show what it uses")
}
