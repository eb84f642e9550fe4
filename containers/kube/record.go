package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
)

// record is the cluster's own account of a pod, after its webhooks have had their say, in the terms that attestation checks.
type record struct {
	ImageID                              string
	User, Runtime, Seccomp, Capabilities string
	ReadOnlyRoot, NoNewPrivileges        bool
	MemoryBytes, MilliCPUs, StorageBytes int64
	Guaranteed, Owned                    bool
	// Extras lists each way into the node or the cluster that the pod has and was not meant to have.
	Extras []string
}

// value reads a field that may be unset.
func value[T any](field *T) T { return *cmp.Or(field, new(T)) }

func newRecord(made, running *corev1.Pod) record {
	spec := made.Spec
	at := slices.IndexFunc(spec.Containers, func(c corev1.Container) bool { return c.Name == mainContainer })
	if at < 0 {
		return record{} // fails every check
	}
	sandbox := spec.Containers[at]
	security := value(sandbox.SecurityContext)
	limits := sandbox.Resources.Limits
	capabilities := value(security.Capabilities)
	return record{
		ImageID:         imageID(sandbox.Image, state{pod: running}.container(mainContainer).ImageID),
		User:            fmt.Sprintf("%d:%d", value(security.RunAsUser), value(security.RunAsGroup)),
		Runtime:         value(spec.RuntimeClassName),
		Seccomp:         string(value(cmp.Or(security.SeccompProfile, value(spec.SecurityContext).SeccompProfile)).Type),
		Capabilities:    "drop " + listOf(capabilities.Drop) + ", add " + listOf(capabilities.Add),
		ReadOnlyRoot:    value(security.ReadOnlyRootFilesystem),
		NoNewPrivileges: !*cmp.Or(security.AllowPrivilegeEscalation, new(true)),
		MemoryBytes:     limits.Memory().Value(),
		MilliCPUs:       limits.Cpu().MilliValue(),
		StorageBytes:    limits.StorageEphemeral().Value(),
		Guaranteed:      equality.Semantic.DeepEqual(limits, sandbox.Resources.Requests),
		Owned:           len(made.OwnerReferences) > 0,
		Extras:          extrasOf(spec, sandbox),
	}
}

func listOf(capabilities []corev1.Capability) string {
	var names []string
	for _, capability := range capabilities {
		names = append(names, string(capability))
	}
	return containers.List(names)
}

// imageID goes by the digest that a pod has named, if any. A node that has one image under several gives the first, whichever was named.
func imageID(named, given string) string {
	if strings.Contains(named, "@") {
		given = named
	}
	return given[strings.LastIndex(given, "@")+1:]
}

func extrasOf(spec corev1.PodSpec, sandbox corev1.Container) (extras []string) {
	extra := func(has bool, name string) {
		if has {
			extras = append(extras, name)
		}
	}
	extra(value(value(sandbox.SecurityContext).Privileged), "privileged")
	extra(spec.HostNetwork, "the node's network")
	extra(spec.HostPID || value(spec.ShareProcessNamespace), "a shared PID namespace")
	extra(spec.HostIPC, "a shared IPC namespace")
	extra(*cmp.Or(spec.AutomountServiceAccountToken, new(true)), "a service account's token")
	extra(*cmp.Or(spec.EnableServiceLinks, new(true)), "service variables")
	extra(len(sandbox.Ports) > 0, "ports")
	extra(len(sandbox.VolumeDevices)+len(spec.ResourceClaims) > 0, "devices")
	extra(sandbox.Lifecycle != nil, "hooks")
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		extra(c.Name != initContainer && c.Name != mainContainer, "the container "+c.Name)
	}
	for _, volume := range spec.Volumes {
		extra(volume.EmptyDir == nil, "the volume "+volume.Name)
	}
	return extras
}

func (r record) checks(want api.Policy) containers.Checks {
	var c containers.Checks
	uid, gid := containers.StartingUser(want.Disk, want.UID, want.GID)
	c.Same("pod_image", want.ImageID, r.ImageID)
	c.Advise("the nodes have different images under one name; give each the same, or name the image by its digest")
	c.Same("pod_user", fmt.Sprintf("%d:%d", uid, gid), r.User)
	c.Same("pod_read_only_root", want.Disk == nil, r.ReadOnlyRoot)
	c.Same("pod_capabilities", "drop ALL, add "+containers.List(containers.StartingCapabilities(want.Disk, want.UID)), r.Capabilities)
	c.Same("pod_no_new_privileges", true, r.NoNewPrivileges)
	c.Same("pod_seccomp", corev1.SeccompProfileTypeRuntimeDefault, r.Seccomp)
	c.Same("pod_memory", containers.HostLimits(want.Runtime, want.Limits).MemoryBytes, r.MemoryBytes)
	c.Same("pod_millicpus", milliCPUs(want.Limits), r.MilliCPUs)
	c.Same("pod_ephemeral_storage", storageBytes(want.Disk), r.StorageBytes)
	c.Same("pod_requests_its_limits", true, r.Guaranteed)
	c.Same("pod_has_owner", true, r.Owned)
	if want.Runtime != "" {
		c.Same(containers.CheckRuntime, want.Runtime, r.Runtime)
	}
	c.Same("pod_host_access", "none", containers.List(r.Extras))
	c.Advise("a webhook has changed the pod; have it leave out the pods that are labelled " + labelRole + "=sandbox")
	return c
}
