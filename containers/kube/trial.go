package kube

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
)

const (
	// kubeletPort is one on which a node listens.
	kubeletPort = 10250
	// enforcerPatience is how long a new pod's network may stay open. No code of a caller's runs meanwhile.
	enforcerPatience = 15 * time.Second
	// closedTries is how many in a row must fail, so that one lost packet does not pass for a firewall.
	closedTries = 2
	tryPause    = 100 * time.Millisecond

	checkServices = "network_services"
	enforcerFix   = "the cluster does not keep this pod off the network; install a network plugin that enforces NetworkPolicy, such as Calico, Cilium or " +
		"kube-router, have it keep pods from their own node too, and leave the sandboxes out of any policy for the whole cluster"
)

// ownServices returns the API and the resolvers of a daemon that is in a pod. A plugin's own
// kinds of policy, which the daemon cannot read, most often open these to every pod.
func ownServices() (services []netip.AddrPort) {
	if server, err := netip.ParseAddrPort(net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))); err == nil {
		services = append(services, server)
	}
	resolvers, _ := os.ReadFile("/etc/resolv.conf") // a cluster need have none
	return append(services, nameservers(string(resolvers))...)
}

func nameservers(resolvConf string) (servers []netip.AddrPort) {
	for line := range strings.Lines(resolvConf) {
		rest, found := strings.CutPrefix(line, "nameserver")
		if address, err := netip.ParseAddr(strings.TrimSpace(rest)); found && err == nil && !address.IsLoopback() {
			servers = append(servers, netip.AddrPortFrom(address, 53))
		}
	}
	return servers
}

// trial is what the agent is to try, with the check that each target counts for.
type trial struct {
	targets []netip.AddrPort
	names   []string
}

func (t *trial) add(name string, targets ...netip.AddrPort) {
	for _, target := range targets {
		t.targets = append(t.targets, target)
		t.names = append(t.names, name)
	}
}

// checks has none for a name with no target, which attestation then misses.
func (t trial) checks(reached []bool) (c containers.Checks) {
	for _, name := range slices.Compact(slices.Clone(t.names)) {
		observed := "unreachable"
		for i := range t.targets {
			if t.names[i] == name && reached[i] {
				observed = "reached"
			}
		}
		c.Same(name, "unreachable", observed)
		c.Advise(enforcerFix)
	}
	return c
}

// tryNetwork has the agent try the daemon, its own node and the cluster's services, until it reaches none or the time is up.
func (i *instance) tryNetwork(ctx context.Context) (containers.Checks, error) {
	// Nothing is accepted from it. The kernel makes a connection by itself.
	canary, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(i.daemon, 0)))
	if err != nil {
		return nil, api.Errorf(api.CodeInternal, "the daemon cannot listen for the trial of a pod's network: %v", err)
	}
	defer canary.Close()
	kubelets, err := i.engine.findKubelets(ctx, nodeAddresses(i.current().pod))
	if err != nil {
		return nil, err
	}
	var t trial
	t.add(containers.CheckCanary, netip.AddrPortFrom(i.daemon, uint16(canary.Addr().(*net.TCPAddr).Port)))
	t.add(containers.CheckNode, kubelets...)
	t.add(checkServices, i.engine.services...)

	deadline := time.Now().Add(enforcerPatience)
	for closed := 1; ; closed++ {
		reached, err := i.link.Reach(ctx, t.targets)
		if err != nil {
			return nil, i.explainTrial(ctx, err)
		}
		open := slices.Contains(reached, true)
		if !open && closed == closedTries || open && time.Now().After(deadline) {
			return t.checks(reached), nil
		}
		if open {
			closed = 0
			time.Sleep(tryPause)
		}
	}
}

// findKubelets fails for a node at which nothing listens, since a pod's failure to connect would then prove nothing.
func (e *Engine) findKubelets(ctx context.Context, node []netip.Addr) (kubelets []netip.AddrPort, err error) {
	listens := false
	for _, address := range node {
		kubelet := netip.AddrPortFrom(address, kubeletPort)
		kubelets = append(kubelets, kubelet)
		listens = listens || e.mayListen(ctx, kubelet)
	}
	if !listens {
		return nil, api.Errorf(api.CodeAttestationFailed,
			"the pod's node refuses the daemon at %v, so no trial could show that it is closed to a sandbox; have the kubelets listen at port %d, and let the daemon reach that",
			kubelets, kubeletPort)
	}
	return kubelets, nil
}

// mayListen asks each kubelet once. One that is silent is behind a firewall, and may be listening.
func (e *Engine) mayListen(ctx context.Context, kubelet netip.AddrPort) bool {
	if _, known := e.kubelets.Get(kubelet); known {
		return true
	}
	conn, err := (&net.Dialer{Timeout: dialTry}).DialContext(ctx, "tcp", kubelet.String())
	if errors.Is(err, syscall.ECONNREFUSED) {
		return false
	}
	if err == nil {
		_ = conn.Close()
	}
	if ctx.Err() == nil {
		e.kubelets.Add(kubelet, nil)
	}
	return true
}

func (i *instance) explainTrial(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if isClosed(i.link.Done()) {
		return api.Errorf(api.CodeEngineUnavailable, "the sandbox was lost as it started: %s", i.Ending(ctx).Detail)
	}
	return api.Errorf(api.CodeAttestationFailed, "the pod's network could not be tried, so nothing ran in it: %s", containers.Reason(err))
}
