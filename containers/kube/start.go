package kube

import (
	"context"
	"crypto/rand"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/containers/pod"
)

const (
	// dialPatience is how long a running agent may stay out of reach. A cluster lets the daemon in only once it has seen the pod.
	dialPatience = 30 * time.Second
	// A firewall may drop a first try, so none is given long.
	dialTry   = time.Second
	dialPause = 50 * time.Millisecond
)

// Start makes a pod, connects to its agent, and has that try the network.
func (e *Engine) Start(ctx context.Context, spec containers.Spec) (containers.Instance, error) {
	if err := checkSpec(spec); err != nil {
		return nil, err
	}
	image, known := e.images.of(spec)
	if !known {
		return nil, api.Errorf(api.CodeEngineUnavailable, "the image %s is no longer known by any name; try again", spec.ImageID)
	}
	started, err := e.start(ctx, order{Spec: spec, image: image.reference})
	if err != nil {
		return nil, err
	}
	started.image = image
	if started.record.ImageID != spec.ImageID {
		e.images.forget(image) // attestation fails, and the next start looks again
	}
	started.tried, err = started.tryNetwork(ctx)
	if err != nil {
		_ = started.link.Close()
		return nil, err
	}
	if containers.IsGVisor(spec.Runtime) {
		return underGVisor{started}, nil
	}
	return started, nil
}

func checkSpec(spec containers.Spec) error {
	switch {
	case spec.Project != nil || spec.Keep:
		return api.Errorf(api.CodeUnenforceable, "a pod gets no project, and its disk cannot be kept")
	case spec.Disk == nil && (spec.UID == 0 || spec.GID == 0):
		return api.Errorf(api.CodeUnenforceable, "a pod runs as root only on a disk")
	case spec.Disk != nil && containers.IsGVisor(spec.Runtime):
		return api.Errorf(api.CodeUnenforceable, "limits.disk_bytes: a pod's disk cannot be measured under gVisor; ask for none, or use another runtime")
	}
	return nil
}

func (e *Engine) start(ctx context.Context, o order) (_ *instance, err error) {
	if err := e.complete(ctx, &o); err != nil {
		return nil, err
	}
	i := e.newInstance(o.SandboxID)
	defer func() {
		if err != nil {
			i.unfollow()
		}
	}()
	made, err := e.create(ctx, o)
	if err != nil {
		return nil, err
	}
	running, err := i.awaitRunning(ctx, o.image)
	if err != nil {
		return nil, err
	}
	i.record = newRecord(made, running)
	conn, err := i.dial(ctx, running, o.token)
	if err != nil {
		return nil, err
	}
	i.daemon = conn.LocalAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
	agent, err := link.NewClient(conn, link.Terms{Heartbeat: heartbeat, Slow: containers.IsGVisor(o.Runtime)})
	if err != nil {
		return nil, api.Errorf(api.CodeInternal, "the link to the pod's agent did not open: %v", err)
	}
	i.setLink(agent)
	return i, nil
}

func (e *Engine) create(ctx context.Context, o order) (*corev1.Pod, error) {
	// The server carries on with a call that is abandoned, and could then make the pod after our Remove.
	ctx = context.WithoutCancel(ctx)
	var made corev1.Pod
	// Pods that are made at once conflict over a ResourceQuota's sums.
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		return do(ctx, e.server.pods(http.MethodPost).Body(e.site.settings(o))).Into(&made)
	})
	if err != nil {
		return nil, e.server.failed("create the pod", err)
	}
	return &made, nil
}

// addressOf prefers IPv4, so that the canary is of the family that a sandbox can use.
func addressOf(running *corev1.Pod) (netip.Addr, error) {
	for _, ip := range running.Status.PodIPs {
		if address, err := netip.ParseAddr(ip.IP); err == nil && address.Is4() {
			return address, nil
		}
	}
	return netip.ParseAddr(running.Status.PodIP)
}

// complete fills in what an order has for one pod alone. It fails unless the namespace would keep that pod off the network.
func (e *Engine) complete(ctx context.Context, o *order) error {
	if err := e.watch.ready(ctx); err != nil {
		return err
	}
	policies, err := e.server.currentPolicies(ctx)
	if err != nil {
		return err
	}
	guard, fault := findGuard(policies, e.site.labels(o.SandboxID))
	if fault != "" {
		return api.Errorf(api.CodeAttestationFailed, "no pod was made, since it would have a network: %s. Fix: %s", fault, policyFix)
	}
	o.owner = guard
	if e.site.ownPod != nil {
		o.owner = *e.site.ownPod
	}
	o.owner.Controller = new(true) // or a drain of the node would refuse the pod
	o.agentDir = agentDirPrefix + strings.ToLower(rand.Text())
	o.token = rand.Text()
	return ctx.Err()
}

func (i *instance) dial(ctx context.Context, running *corev1.Pod, token string) (net.Conn, error) {
	ip, err := addressOf(running)
	if err != nil {
		return nil, api.Errorf(api.CodeEngineUnavailable, "the pod %s has no address", i.name)
	}
	address := netip.AddrPortFrom(ip, pod.Port).String()
	// The heartbeat does what TCP's own probes would.
	dialer := net.Dialer{Timeout: dialTry, KeepAlive: -1}
	for deadline := time.Now().Add(dialPatience); ; time.Sleep(dialPause) {
		conn, err := dialer.DialContext(ctx, "tcp", address)
		if err == nil {
			// A close then reaches the agent at once, ahead of whatever has yet to be sent.
			_ = conn.(*net.TCPConn).SetLinger(0)
			conn, err = i.engine.key.Open(ctx, conn, token)
		}
		state := i.current()
		switch {
		case err == nil:
			return conn, nil
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case state.over():
			return nil, state.endedEarly()
		case time.Now().After(deadline):
			return nil, api.Errorf(api.CodeEngineUnavailable,
				"the daemon cannot reach the agent of the pod %s: %v; it needs a route to pods, and a NetworkPolicy that lets it in at port %d", i.name, err, pod.Port)
		}
	}
}
