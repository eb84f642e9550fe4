package kube

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/pod"
)

// A pod is off the network if the namespace's policies say so, and if the cluster does as they say. It takes any policy, and may enforce none.

const (
	// kubeletPort is one on which every node listens.
	kubeletPort = 10250
	// enforcerPatience is how long a new pod's network may stay open. No code of a caller's runs meanwhile.
	enforcerPatience = 15 * time.Second
	// closedTries is how many in a row must fail, so that one lost packet does not pass for a firewall.
	closedTries = 2
	tryPause    = 100 * time.Millisecond

	policyFix   = "keep the chart's NetworkPolicy, and let no other policy of the namespace select the pods that are labelled " + labelRole + "=sandbox"
	enforcerFix = "the cluster does not enforce NetworkPolicy for this pod; install a network plugin that does, such as Calico, Cilium or kube-router, " +
		"and have it keep pods from their own node too"
)

// findGuard returns the policy that denies a pod with these labels all egress. The fault says how the policies, which add up, leave it a way out or in.
func findGuard(policies []*networkingv1.NetworkPolicy, podLabels map[string]string) (guard metav1.OwnerReference, fault string) {
	slices.SortFunc(policies, func(a, b *networkingv1.NetworkPolicy) int { return strings.Compare(a.Name, b.Name) })
	var ingressDenied bool
	for _, policy := range policies {
		selector, err := metav1.LabelSelectorAsSelector(&policy.Spec.PodSelector)
		if err != nil {
			return guard, fmt.Sprintf("the NetworkPolicy %s has a selector that cannot be read", policy.Name)
		}
		if !selector.Matches(labels.Set(podLabels)) {
			continue
		}
		egress := slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeEgress)
		ingress := slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeIngress)
		if egress && len(policy.Spec.Egress) > 0 {
			return guard, fmt.Sprintf("the NetworkPolicy %s lets sandboxes out", policy.Name)
		}
		if ingress && slices.ContainsFunc(policy.Spec.Ingress, opensMoreThanTheLink) {
			return guard, fmt.Sprintf("the NetworkPolicy %s lets more into sandboxes than some peers at TCP port %d", policy.Name, pod.Port)
		}
		if egress && guard.Name == "" {
			guard = metav1.OwnerReference{APIVersion: "networking.k8s.io/v1", Kind: "NetworkPolicy", Name: policy.Name, UID: policy.UID}
		}
		ingressDenied = ingressDenied || ingress
	}
	if guard.Name == "" || !ingressDenied {
		return guard, "no NetworkPolicy denies sandboxes both egress and ingress"
	}
	return guard, ""
}

func opensMoreThanTheLink(rule networkingv1.NetworkPolicyIngressRule) bool {
	isOther := func(port networkingv1.NetworkPolicyPort) bool {
		tcp := port.Protocol == nil || *port.Protocol == corev1.ProtocolTCP
		return !tcp || port.Port == nil || *port.Port != intstr.FromInt32(pod.Port) || port.EndPort != nil
	}
	return len(rule.From) == 0 || len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, isOther)
}

// reached is what came of the agent's last try.
type reached struct{ tried, canary, node bool }

func (r reached) checks() (c containers.Checks) {
	add := func(name string, reached bool) {
		observed := "unreachable"
		if !r.tried {
			observed = "not tried"
		} else if reached {
			observed = "reached"
		}
		c.Same(name, "unreachable", observed)
		c.Advise(enforcerFix)
	}
	add(containers.CheckCanary, r.canary)
	add(containers.CheckNode, r.node)
	return c
}

// tryNetwork has the agent try the daemon and its own node, until it reaches neither or the time is up.
func (i *instance) tryNetwork(ctx context.Context) (last reached, err error) {
	node, err := netip.ParseAddr(i.current().pod.Status.HostIP)
	if err != nil {
		return last, api.Errorf(api.CodeAttestationFailed, "the cluster gives no address for the node of the pod %s, so its network cannot be tried", i.name)
	}
	// Nothing is accepted from it. The kernel makes a connection by itself.
	canary, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(i.daemon, 0)))
	if err != nil {
		return last, api.Errorf(api.CodeInternal, "the daemon cannot listen for the trial of a pod's network: %v", err)
	}
	defer canary.Close()
	targets := []netip.AddrPort{netip.AddrPortFrom(i.daemon, uint16(canary.Addr().(*net.TCPAddr).Port)), netip.AddrPortFrom(node, kubeletPort)}

	deadline := time.Now().Add(enforcerPatience)
	for closed := 0; closed < closedTries; {
		made, err := i.link.Reach(ctx, targets)
		if err != nil {
			return last, i.explainTrial(ctx, err)
		}
		last = reached{tried: true, canary: made[0], node: made[1]}
		if !last.canary && !last.node {
			closed++
			continue
		}
		if time.Now().After(deadline) {
			break
		}
		closed = 0
		time.Sleep(tryPause)
	}
	return last, nil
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
