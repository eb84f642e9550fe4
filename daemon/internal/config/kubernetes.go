package config

import (
	"cmp"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/document"
)

var (
	namespaceName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	objectName    = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$`)
)

// Kubernetes describes the cluster whose pods are the sandboxes.
type Kubernetes struct {
	containers.Cluster
	// Unverified is in order, and has no name twice.
	Unverified []string
	// PrivateRanges are closed to egress as private addresses are.
	PrivateRanges []netip.Prefix
}

// gkeServices is where Google's clusters have their Services, in public address space.
var gkeServices = netip.MustParsePrefix("34.118.224.0/20")

type kubernetes struct {
	Namespace        string                  `yaml:"namespace"`
	Kubeconfig       string                  `yaml:"kubeconfig"`
	AgentImage       string                  `yaml:"agent_image"`
	NodeSelector     map[string]string       `yaml:"node_selector"`
	Tolerations      []containers.Toleration `yaml:"tolerations"`
	ImagePullSecrets []string                `yaml:"image_pull_secrets"`
	AcceptUnverified []string                `yaml:"accept_unverified"`
	PrivateRanges    []string                `yaml:"private_ranges"`
}

func (k *kubernetes) resolve(at document.Place) *Kubernetes {
	if k == nil && !at.Written() {
		return nil
	}
	k = cmp.Or(k, new(kubernetes)) // an empty section must not mean Docker
	out := &Kubernetes{Unverified: slices.Compact(slices.Sorted(slices.Values(k.AcceptUnverified))), Cluster: containers.Cluster{
		Namespace: k.Namespace, Kubeconfig: k.Kubeconfig, AgentImage: cmp.Or(k.AgentImage, "sandboxd/daemon"),
		NodeSelector: k.NodeSelector, Tolerations: k.Tolerations, ImagePullSecrets: k.ImagePullSecrets,
	}}
	if !namespaceName.MatchString(k.Namespace) {
		at.At("namespace").Fail("must name the namespace for the sandboxes' pods: up to 63 small letters, digits and dashes")
	}
	if k.Kubeconfig != "" && !filepath.IsAbs(k.Kubeconfig) {
		at.At("kubeconfig").Fail("must be an absolute path")
	}
	checkImage(at.At("agent_image"), out.AgentImage)
	for i, name := range k.ImagePullSecrets {
		if !objectName.MatchString(name) {
			at.At("image_pull_secrets").Item(i).Fail("must be the name of a Secret in that namespace")
		}
	}
	for i, toleration := range k.Tolerations {
		checkToleration(at.At("tolerations").Item(i), toleration)
	}
	for i, name := range k.AcceptUnverified {
		if !slices.Contains(containers.Unverifiable(), name) {
			at.At("accept_unverified").Item(i).Fail("only these checks can be taken on trust: %s", strings.Join(containers.Unverifiable(), ", "))
		}
	}
	out.PrivateRanges = resolveRanges(at.At("private_ranges"), k.PrivateRanges)
	return out
}

func resolveRanges(at document.Place, texts []string) []netip.Prefix {
	ranges := []netip.Prefix{gkeServices}
	for i, text := range texts {
		prefix, err := netip.ParsePrefix(text)
		if err != nil || prefix.Addr().Is4In6() {
			at.Item(i).Fail("must be a CIDR, such as 198.51.100.0/24 or 2001:db8::/32")
		}
		ranges = append(ranges, prefix.Masked())
	}
	return ranges
}

func checkToleration(at document.Place, toleration containers.Toleration) {
	if !slices.Contains([]string{"", "Equal", "Exists"}, toleration.Operator) {
		at.At("operator").Fail("must be Equal or Exists")
	}
	if !slices.Contains([]string{"", "NoSchedule", "PreferNoSchedule", "NoExecute"}, toleration.Effect) {
		at.At("effect").Fail("must be NoSchedule, PreferNoSchedule or NoExecute")
	}
}

// UseEngine makes every profile's sandboxes a cluster's, or with nil Docker's. It is only for a configuration that nobody reads yet.
func (c *Config) UseEngine(cluster *Kubernetes) {
	c.Kubernetes = cluster
	for _, profile := range c.Profiles {
		profile.Engine = ""
		profile.Unverified = nil
		profile.Inner = nil
		if cluster != nil {
			profile.Engine = api.EngineKubernetes
			profile.Unverified = cluster.Unverified
			profile.Inner = cluster.PrivateRanges
		}
	}
}

// checkAgainstCluster names what the rest of the file asks for and pods cannot give.
func (c *Config) checkAgainstCluster(doc document.Place) {
	if c.Kubernetes == nil {
		return
	}
	if len(c.Registries) > 0 {
		doc.At("registries").Fail("the nodes pull the images, and do not know these accounts; use kubernetes.image_pull_secrets")
	}
	for name, profile := range c.Profiles {
		at := doc.At("profiles").At(name)
		if profile.Runtime != "" && !objectName.MatchString(profile.Runtime) {
			at.At("runtime").Fail("must be the name of a RuntimeClass: small letters, digits, dashes and dots")
		}
		if profile.MaxLimits.DiskBytes > 0 && !profile.Policed {
			at.At("disk_quota").Fail("a pod's disk has no hard quota; set disk_quota: policed")
		}
	}
	for name, kind := range c.Kinds {
		if kind.Project != nil {
			doc.At("kinds").At(name).At("project").Warn("a pod cannot have a directory of the daemon's host, so jobs of this kind are refused")
		}
	}
}
