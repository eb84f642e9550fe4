package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/sandboxd/sandboxd/containers/pod"
)

// A pod is off the network if the namespace's policies say so, and if the cluster does as they say. It takes any policy, and may enforce none.

const policyFix = "keep the chart's NetworkPolicy, and let no other policy of the namespace select the pods that are labelled " + labelRole + "=sandbox"

// currentPolicies asks the server, since an informer that has fallen behind does not say so.
func (s *server) currentPolicies(ctx context.Context) (policies []*networkingv1.NetworkPolicy, err error) {
	var list networkingv1.NetworkPolicyList
	if err := do(ctx, s.networking.Get().Namespace(s.namespace).Resource("networkpolicies")).Into(&list); err != nil {
		return nil, s.failed("list the network policies", err)
	}
	for i := range list.Items {
		policies = append(policies, &list.Items[i])
	}
	return policies, nil
}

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
