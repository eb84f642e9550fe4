package containers

import (
	"net/netip"

	"github.com/sandboxd/sandboxd/api"
)

// Cluster says where on Kubernetes the sandboxes go.
type Cluster struct {
	Namespace string
	// Kubeconfig is empty for a daemon that runs in the cluster.
	Kubeconfig string
	// AgentImage has the agent, which each pod copies out of it.
	AgentImage       string
	NodeSelector     map[string]string
	Tolerations      []Toleration
	ImagePullSecrets []string
}

// Toleration lets a pod onto a node that has a taint. Its fields are those of Kubernetes.
type Toleration struct {
	Key      string `yaml:"key"`
	Operator string `yaml:"operator"`
	Value    string `yaml:"value"`
	Effect   string `yaml:"effect"`
}

// InPod says whether a policy is that of a sandbox on Kubernetes.
func InPod(policy api.Policy) bool { return policy.Engine == api.EngineKubernetes }

// The checks that an [Instance] must give for a pod, which has a network that only the cluster keeps it from.
const (
	CheckCanary = "network_canary"
	CheckNode   = "network_node"
)

// Unverifiable lists the checks that an operator may take on trust. Each is of a thing that a node keeps to itself.
func Unverifiable() []string {
	return []string{
		"pids_limit", "swap_limit", "cpu_limit",
		CheckGVisor, "memory_limit_on_host", "swap_limit_on_host", "cpu_limit_on_host", "pids_limit_on_host",
	}
}

// Addressed is an [Engine] that is on other hosts than the daemon's.
type Addressed interface {
	// Addresses are those of its API, and of the hosts that it has used.
	Addresses() []netip.Addr
}
