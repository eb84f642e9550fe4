package kube

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
)

func failedChecks(want api.Policy, change func(*corev1.Pod)) (names []string) {
	made := site{}.settings(order{Spec: containers.NewSpec("sb", want), image: "a", agentDir: "/.agent"}).DeepCopy()
	made.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: mainContainer, ImageID: "example.com/a@sha256:1"}}
	change(made)
	for _, check := range newRecord(made, made).checks(want) {
		if !check.Passed {
			names = append(names, check.Name)
		}
	}
	return names
}

func usualPolicy() api.Policy {
	return api.Policy{
		ImageID: "sha256:1", UID: containers.UID, GID: containers.UID, Runtime: "kata", Limits: api.Limits{MemoryBytes: 100_000_000, CPUs: 0.25},
		Writable: []api.Tmpfs{{Path: "/tmp", SizeBytes: 1_000_000}},
	}
}

func TestAPodAsItWasAskedForPasses(t *testing.T) {
	onDisk := usualPolicy()
	onDisk.Disk = &api.Disk{SizeBytes: 1 << 30}
	for _, want := range []api.Policy{usualPolicy(), onDisk} {
		if failed := failedChecks(want, func(*corev1.Pod) {}); failed != nil {
			t.Errorf("with the disk %v, these fail: %v", want.Disk, failed)
		}
	}
}

func TestEachThingThatAWebhookCouldChangeFailsItsOwnCheck(t *testing.T) {
	security := func(p *corev1.Pod) *corev1.SecurityContext { return p.Spec.Containers[0].SecurityContext }
	setLimit := func(name corev1.ResourceName) func(*corev1.Pod) {
		return func(p *corev1.Pod) {
			p.Spec.Containers[0].Resources.Limits[name] = resource.MustParse("9")
			p.Spec.Containers[0].Resources.Requests[name] = resource.MustParse("9")
		}
	}
	for name, changes := range map[string][]func(*corev1.Pod){
		"pod_image":               {func(p *corev1.Pod) { p.Status.ContainerStatuses[0].ImageID = "sha256:2" }},
		"pod_user":                {func(p *corev1.Pod) { security(p).RunAsUser = nil }},
		"pod_read_only_root":      {func(p *corev1.Pod) { security(p).ReadOnlyRootFilesystem = nil }},
		"pod_capabilities":        {func(p *corev1.Pod) { security(p).Capabilities.Add = []corev1.Capability{"NET_RAW"} }},
		"pod_no_new_privileges":   {func(p *corev1.Pod) { security(p).AllowPrivilegeEscalation = nil }},
		"pod_seccomp":             {func(p *corev1.Pod) { security(p).SeccompProfile = &corev1.SeccompProfile{Type: "Unconfined"} }},
		"pod_memory":              {setLimit(corev1.ResourceMemory)},
		"pod_millicpus":           {setLimit(corev1.ResourceCPU)},
		"pod_ephemeral_storage":   {setLimit(corev1.ResourceEphemeralStorage)},
		"pod_requests_its_limits": {func(p *corev1.Pod) { p.Spec.Containers[0].Resources.Requests = nil }},
		"pod_has_owner":           {func(p *corev1.Pod) { p.OwnerReferences = nil }},
		"runtime":                 {func(p *corev1.Pod) { p.Spec.RuntimeClassName = nil }},
		"pod_host_access": {
			func(p *corev1.Pod) { security(p).Privileged = new(true) },
			func(p *corev1.Pod) { p.Spec.HostNetwork = true },
			func(p *corev1.Pod) { p.Spec.ShareProcessNamespace = new(true) },
			func(p *corev1.Pod) { p.Spec.AutomountServiceAccountToken = nil },
			func(p *corev1.Pod) { p.Spec.Containers = append(p.Spec.Containers, corev1.Container{Name: "proxy"}) },
			func(p *corev1.Pod) { p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: "cloud-token"}) },
		},
	} {
		for i, change := range changes {
			if failed := failedChecks(usualPolicy(), change); !slices.Equal(failed, []string{name}) {
				t.Errorf("change %d for %s fails %v", i, name, failed)
			}
		}
	}
}

func TestOnlyANameFromARegistryIsPinnedToItsDigest(t *testing.T) {
	const digest = "@sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
	for _, c := range []struct{ name, id, want string }{
		{"example.com/a:1", "example.com/a" + digest, "example.com/a" + digest},
		{"example.com/a:1", "example.com/other" + digest, "example.com/a:1"},
		{"example.com/a:1", digest[1:], "example.com/a:1"},
		{"sandboxd/base", "docker.io/sandboxd/base" + digest, "sandboxd/base:latest"},
	} {
		name, _ := containers.ParseImageName(c.name)
		if got := referenceTo(name, c.id); got != c.want {
			t.Errorf("%s with the id %s is named %s, want %s", c.name, c.id, got, c.want)
		}
	}
}
