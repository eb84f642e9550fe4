//go:build integration && kube

package kube_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

const withDisks = "{profiles: {default: {pool: 0, limits: {disk: 64MiB}, disk_quota: policed, allow_root: true}}}"

func TestAnEvictedSandboxIsLostAndSaysSo(t *testing.T) {
	t.Parallel()
	r := install(t)
	b := r.busy()

	r.send(fmt.Sprintf(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}}`, b.ContainerID),
		"create", "--raw", "/api/v1/namespaces/"+r.namespace+"/pods/"+b.ContainerID+"/eviction")

	r.wantLost(b, "was evicted")
	b.awaitDeath(t)
	b.AwaitGone(api.EndLost)
}

func TestAPolicyThatGivesTheNetworkBackEndsEverySandbox(t *testing.T) {
	t.Parallel()
	r := install(t)
	b := r.busy()

	r.apply(`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: allow-dns},
		spec: {podSelector: {}, policyTypes: [Egress], egress: [{ports: [{protocol: UDP, port: 53}]}]}}`)

	r.wantLost(b, "allow-dns lets sandboxes out")
	b.awaitDeath(t)
	_, err := r.Create(t.Context(), api.Spec{})
	rig.WantError(t, err, api.CodeAttestationFailed, "allow-dns", "Fix:")
	r.awaitNoPods()
}

func TestALimitThatThePodCannotShowIsRefused(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: fmt.Sprintf("{profiles: {default: {pool: 0}}, kubernetes: {namespace: %s, kubeconfig: %q}}", rig.Namespace, rig.Kubeconfig())})

	_, err := d.Create(t.Context(), api.Spec{})

	rig.WantError(t, err, api.CodeAttestationFailed, "pids_limit (expected 276, observed no limit)", "kubernetes.accept_unverified")
}

func TestWhatPodsCannotDoIsRefusedByName(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: withDisks})
	box := d.Box(api.Spec{})

	_, err := d.Pause(t.Context(), box.ID)
	rig.WantError(t, err, api.CodeUnenforceable, "pause: ")
	_, err = d.SaveTemplate(t.Context(), box.ID, "t")
	rig.WantError(t, err, api.CodeUnenforceable, "save_disk: ")
	_, err = d.Create(t.Context(), api.Spec{Persist: "p"})
	rig.WantError(t, err, api.CodeUnenforceable, "save_disk: ")

	box.Want("echo unharmed", "unharmed")
}

func TestADiskNeedsTheLevelBaseline(t *testing.T) {
	t.Parallel()
	r := install(t, "config.profiles.default.limits.disk=64MiB,config.profiles.default.disk_quota=policed")

	_, err := r.Create(t.Context(), api.Spec{})

	rig.WantError(t, err, api.CodeUnenforceable, "needs the level baseline")
}

func TestTemplatesWithNoLayerAndForksWork(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	box := d.Box(api.Spec{})
	box.Out("echo work >f; echo home >~/g")

	_, err := d.SaveTemplate(t.Context(), box.ID, "t")
	rig.Check(t, err)
	forks, err := d.Fork(t.Context(), box.ID, api.Fork{Count: 1})
	rig.Check(t, err)

	d.Box(api.Spec{Template: "t"}).Want("cat f ~/g", "work\nhome")
	result, err := d.Exec(t.Context(), forks[0].ID, api.Command{Shell: "cat f ~/g"})
	rig.Check(t, err)
	rig.WantText(t, result.Stdout, "work\nhome")
}

func TestADiskIsPoliced(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: withDisks})
	for name, script := range rig.WaysToFillADisk(96 << 20) {
		if name == "deleted files that are only mapped" {
			continue // nothing in a pod sees those, as the manual says
		}
		for _, user := range []string{api.UserSandbox, api.UserRoot} {
			t.Run(name+" as "+user, func(t *testing.T) {
				box := d.In(t).Box(api.Spec{User: user})

				result := box.Shell(script + "\nsleep 1000")

				rig.WantOutcome(t, result, api.OutcomeSandboxLost)
				box.AwaitGone(api.EndDiskExceeded)
			})
		}
	}
}

func TestADiskCountsWhatWasWrittenAndNotItsImage(t *testing.T) {
	t.Parallel()
	box := rig.Start(t, rig.Options{Config: withDisks}).Box(api.Spec{User: api.UserRoot})

	box.Want(`head -c 20M /dev/zero >/usr/share/doc/big; head -c 30M /dev/zero >/dev/shm/not-on-disk; useradd -m ann; su ann -c 'id -un'; sudo id -un`, "ann\nroot")

	rig.Eventually(t, "it reads as 20 MiB and a little", func() bool {
		usage := box.UsageNow()
		return usage.DiskBytes >= 20<<20 && usage.DiskBytes < 21<<20
	})
	box.Want(`for f in /.sandboxd-*/log /etc/{hosts,hostname,resolv.conf}; do (echo x >$f) 2>/dev/null || echo -n .; done`, "....")
}

func TestTheKubeletEndsADiskThatTheAgentCannotSee(t *testing.T) {
	t.Parallel()
	box := rig.Start(t, rig.Options{Config: withDisks}).Box(api.Spec{})

	result := box.Exec(api.Command{Shell: `mkdir d; exec 3>d/f; chmod 0 d; head -c 200M /dev/zero >&3; sleep 1000`, TimeoutSeconds: 170})

	rig.WantOutcome(t, result, api.OutcomeSandboxLost)
	box.AwaitGone(api.EndDiskExceeded)
	rig.WantText(t, box.Now().EndDetail, "ephemeral")
	t.Logf("it took %v", time.Duration(result.Usage.WallSeconds)*time.Second)
}

func TestARuntimeIsARuntimeClass(t *testing.T) {
	t.Parallel()
	rig.NeedPrivateCluster(t)
	d := rig.Start(t, rig.Options{Config: `{profiles: {default: {pool: 0, images: [], runtime: other},
		absent: {pool: 0, runtime: absent}, impostor: {pool: 0, runtime: not-gvisor}}}`})

	box := d.Box(api.Spec{})
	_, absent := d.Create(t.Context(), api.Spec{Profile: "absent"})
	_, impostor := d.Create(t.Context(), api.Spec{Profile: "impostor"})

	rig.WantText(t, rig.Record(t, box.ContainerID), `"runtimeClassName": "other"`)
	rig.WantError(t, absent, api.CodeUnenforceable, "RuntimeClass")
	rig.WantError(t, impostor, api.CodeAttestationFailed, "gvisor_on_host")
	doctor, _ := d.Ctl("doctor").Output()
	rig.WantText(t, strings.Join(strings.Fields(string(doctor)), " "), "runtime other ok", "runtime absent warning")
}

func TestANodePullsAnImageOrSaysWhyNot(t *testing.T) {
	t.Parallel()
	rig.NeedPrivateCluster(t)
	const host = "10.77.0.1:5000"
	registry := rig.StartRegistry(t, true)
	relay(t, host, func() string { return registry.Host })
	digest := registry.Publish("team/a:1")
	r := install(t, "config.profiles.default.images={"+host+"/**,sandboxd/absent},config.kubernetes.image_pull_secrets={registry}")

	_, err := r.Create(t.Context(), api.Spec{Image: host + "/team/a:2"})
	rig.WantError(t, err, api.CodeEngineUnavailable, "cannot pull", "401 Unauthorized")
	r.kubectl("create", "secret", "docker-registry", "registry", "--docker-server", host, "--docker-username", rig.RegistryUser, "--docker-password", rig.RegistryPassword)
	box := r.Box(api.Spec{Image: host + "/team/a:1"})
	_, missing := r.Create(t.Context(), api.Spec{Image: host + "/team/a:3"})
	_, unloaded := r.Create(t.Context(), api.Spec{Image: "sandboxd/absent"})

	if image := r.field(box.ContainerID, ".spec.containers[0].image"); image != host+"/team/a@"+digest {
		t.Errorf("the pod names its image %s, want it pinned to %s", image, digest)
	}
	rig.WantError(t, missing, api.CodeImageNotFound, "team/a:3")
	rig.WantError(t, unloaded, api.CodeEngineUnavailable, "is never pulled")
}
