package kube

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/pod"
)

const (
	labelInstance = "sandboxd.instance"
	labelSandbox  = "sandboxd.sandbox"
	// labelRole is what a NetworkPolicy selects.
	labelRole = "sandboxd.role"

	initContainer = "agent"
	mainContainer = "sandbox"
	agentVolume   = "agent"
	agentInImage  = "/usr/bin/" + pod.AgentFile
	// agentDirPrefix is followed by a random part, so that no image can have a link on the way to the agent.
	agentDirPrefix = "/.sandboxd-"

	// agentBytes is the room on the node's disk for the agent and its log.
	agentBytes = 64 << 20
	// podBytes is the memory that the pod has beyond its sandbox, so that the sandbox's own limit is the one that is met.
	podBytes = 8 << 20
	// pageBytes is what a tmpfs rounds its size up to. The kubelet evicts a pod whose place holds more than it was given.
	pageBytes = 4 << 10
)

// site is what every pod of one daemon shares.
type site struct {
	containers.Cluster
	instance string
	pin      string
	// ownPod is the daemon's, if that is in the same namespace.
	ownPod *metav1.OwnerReference
}

// ownPod reads what the chart tells the daemon of itself. An owner in another namespace would count as gone.
func ownPod(namespace string) *metav1.OwnerReference {
	name, uid := os.Getenv("SANDBOXD_POD_NAME"), os.Getenv("SANDBOXD_POD_UID")
	if name == "" || uid == "" || os.Getenv("SANDBOXD_POD_NAMESPACE") != namespace {
		return nil
	}
	return &metav1.OwnerReference{APIVersion: "v1", Kind: "Pod", Name: name, UID: types.UID(uid)}
}

func (s site) name(sandboxID string) string { return "sandboxd-" + s.instance + "-" + sandboxID }

func (s site) selector() string { return labelInstance + "=" + s.instance }

func (s site) labels(sandboxID string) map[string]string {
	return map[string]string{labelRole: "sandbox", labelInstance: s.instance, labelSandbox: sandboxID}
}

// order is all that varies between pods.
type order struct {
	containers.Spec
	// image is a name or a digest that a node can find it by.
	image string
	// look leaves the image's variables and working directory as they are, for an agent that will only report them.
	look bool

	owner           metav1.OwnerReference
	agentDir, token string
}

// settings is the whole of what the cluster is asked for.
func (s site) settings(o order) *corev1.Pod {
	installer := s.container(initContainer, s.AgentImage, o.UID, o.GID)
	installer.Command = []string{agentInImage, "pod", "install"}
	installer.Resources = resources(o.Spec, podBytes)
	installer.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	sandbox := s.sandbox(o)
	volumes := addVolumes(o, &installer, &sandbox)

	spec := corev1.PodSpec{
		InitContainers: []corev1.Container{installer}, Containers: []corev1.Container{sandbox}, Volumes: volumes,
		Hostname:                      containers.Hostname,
		RestartPolicy:                 corev1.RestartPolicyNever,
		AutomountServiceAccountToken:  new(false),
		EnableServiceLinks:            new(false),
		TerminationGracePeriodSeconds: new(int64(1)), // with 0, a pod would be forgotten before its node had ended it
		NodeSelector:                  s.NodeSelector,
		SecurityContext: &corev1.PodSecurityContext{
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			Sysctls: []corev1.Sysctl{
				{Name: "kernel.shm_rmid_forced", Value: "1"},              // shared memory dies with its last user
				{Name: "net.ipv4.ip_unprivileged_port_start", Value: "0"}, // the agent listens on 53, 80 and 443
			},
		},
	}
	if o.Lifetime > 0 {
		spec.ActiveDeadlineSeconds = new(int64(min(o.Lifetime.Seconds(), math.MaxInt32)))
	}
	if o.Runtime != "" {
		spec.RuntimeClassName = &o.Runtime
	}
	for _, name := range s.ImagePullSecrets {
		spec.ImagePullSecrets = append(spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	for _, t := range s.Tolerations {
		spec.Tolerations = append(spec.Tolerations,
			corev1.Toleration{Key: t.Key, Operator: corev1.TolerationOperator(t.Operator), Value: t.Value, Effect: corev1.TaintEffect(t.Effect)})
	}
	meta := metav1.ObjectMeta{Name: s.name(o.SandboxID), Labels: s.labels(o.SandboxID), OwnerReferences: []metav1.OwnerReference{o.owner}}
	return &corev1.Pod{ObjectMeta: meta, Spec: spec}
}

// container has no rights at all.
func (site) container(name, image string, uid, gid uint32) corev1.Container {
	pull := corev1.PullIfNotPresent
	if _, ours := containers.BuiltLocally(image); ours {
		pull = corev1.PullNever
	}
	return corev1.Container{
		Name: name, Image: image, ImagePullPolicy: pull,
		SecurityContext: &corev1.SecurityContext{
			RunAsUser: new(int64(uid)), RunAsGroup: new(int64(gid)), RunAsNonRoot: new(uid != 0),
			ReadOnlyRootFilesystem:   new(true),
			AllowPrivilegeEscalation: new(false),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
}

func (s site) sandbox(o order) corev1.Container {
	uid, gid := containers.StartingUser(o.Disk, o.UID, o.GID)
	c := s.container(mainContainer, o.image, uid, gid)
	c.Command = append([]string{path.Join(o.agentDir, pod.AgentFile), "pod"}, containers.AgentArguments(o.Spec)...)
	c.Resources = resources(o.Spec, 0)
	c.TerminationMessagePath = path.Join(o.agentDir, pod.LogFile)
	c.SecurityContext.ReadOnlyRootFilesystem = new(o.Disk == nil)
	for _, name := range containers.StartingCapabilities(o.Disk, o.UID) {
		c.SecurityContext.Capabilities.Add = append(c.SecurityContext.Capabilities.Add, corev1.Capability(name))
	}
	env := []string{containers.NoGPUs}
	if !o.look {
		c.WorkingDir = "/"
		env = containers.AgentEnv()
	}
	for _, variable := range slices.Concat(env, serviceVariables(), []string{pod.PinVariable + "=" + s.pin, pod.TokenVariable + "=" + o.token}) {
		name, value, _ := strings.Cut(variable, "=")
		c.Env = append(c.Env, corev1.EnvVar{Name: name, Value: value})
	}
	return c
}

// serviceVariables name the API server, in spite of EnableServiceLinks, unless the pod sets them itself.
func serviceVariables() (names []string) {
	for _, end := range []string{"SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_HTTPS", "PORT", "PORT_443_TCP", "PORT_443_TCP_ADDR", "PORT_443_TCP_PORT", "PORT_443_TCP_PROTO"} {
		names = append(names, "KUBERNETES_"+end)
	}
	return names
}

// resources requests all that it is limited to. In any other pod the agent would be as likely to be killed for memory as a command.
func resources(spec containers.Spec, moreBytes int64) corev1.ResourceRequirements {
	limits := corev1.ResourceList{
		corev1.ResourceMemory:           *resource.NewQuantity(containers.HostLimits(spec.Runtime, spec.Limits).MemoryBytes+moreBytes, resource.BinarySI),
		corev1.ResourceCPU:              *resource.NewMilliQuantity(milliCPUs(spec.Limits), resource.DecimalSI),
		corev1.ResourceEphemeralStorage: *resource.NewQuantity(storageBytes(spec.Disk), resource.BinarySI),
	}
	return corev1.ResourceRequirements{Limits: limits, Requests: limits}
}

func milliCPUs(limits api.Limits) int64 { return int64(math.Round(limits.CPUs * 1000)) }

func storageBytes(disk *api.Disk) int64 {
	if disk == nil {
		return agentBytes
	}
	return agentBytes + disk.SizeBytes
}

// addVolumes has the init container lay out what the sandbox's mounts.
func addVolumes(o order, installer, sandbox *corev1.Container) (volumes []corev1.Volume) {
	add := func(name string, source corev1.EmptyDirVolumeSource) (dir string) {
		volumes = append(volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &source}})
		installer.VolumeMounts = append(installer.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/" + name})
		return "/" + name
	}
	mountOwn := func(file, target string) {
		sandbox.VolumeMounts = append(sandbox.VolumeMounts, corev1.VolumeMount{Name: agentVolume, SubPath: file, MountPath: target, ReadOnly: true})
	}
	layout := pod.Layout{Dir: add(agentVolume, corev1.EmptyDirVolumeSource{}), Files: containers.EtcFiles(o.Spec), Places: map[string]fs.FileMode{}}
	mountOwn("", o.agentDir)
	mountOwn(pod.EmptyFile, path.Join(o.agentDir, pod.CoverLink))
	// On a disk the agent adds to the image's accounts. The other files would be the node's, which root could fill.
	if o.Disk != nil {
		delete(layout.Files, "passwd")
		delete(layout.Files, "group")
		mountOwn(pod.EmptyFile, "/run/.containerenv") // CRI-O's
	}
	for _, name := range slices.Sorted(maps.Keys(layout.Files)) {
		mountOwn(name, "/etc/"+name)
	}
	for i, place := range o.Writable {
		name := fmt.Sprint("place-", i)
		size := resource.NewQuantity((place.SizeBytes+pageBytes-1)/pageBytes*pageBytes, resource.BinarySI)
		dir := add(name, corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory, SizeLimit: size})
		layout.Places[dir] = 0o755
		if place.Path == "/tmp" || place.Path == "/dev/shm" {
			layout.Places[dir] = 0o777 | fs.ModeSticky
		}
		sandbox.VolumeMounts = append(sandbox.VolumeMounts, corev1.VolumeMount{Name: name, SubPath: pod.PlaceDir, MountPath: place.Path})
	}
	encoded, _ := json.Marshal(layout) // strings and numbers
	installer.Env = []corev1.EnvVar{{Name: pod.LayoutVariable, Value: string(encoded)}}
	return volumes
}
