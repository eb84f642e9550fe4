//go:build integration

package policy_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// logged returns the data of one sandbox's events of a type, or with no id of all.
func logged[T any](t *testing.T, caller *rig.Caller, eventType api.EventType, id string) (all []T) {
	t.Helper()
	for _, event := range caller.In(t).Logged(eventType) {
		if id == "" || event.SandboxID == id {
			var data T
			rig.Check(t, json.Unmarshal(event.Data, &data))
			all = append(all, data)
		}
	}
	return all
}

func checkNamed(t *testing.T, attestation api.Attestation, name string) api.Check {
	t.Helper()
	i := slices.IndexFunc(attestation.Checks, func(check api.Check) bool { return check.Name == name })
	if i < 0 {
		t.Fatalf("no check %s in %+v", name, attestation.Checks)
	}
	return attestation.Checks[i]
}

type alteration func(config, host map[string]any)

func without(keys ...string) alteration {
	return func(config, host map[string]any) {
		for _, key := range keys {
			delete(config, key)
			delete(host, key)
		}
	}
}

func withoutOption(prefix string) alteration {
	return func(_, host map[string]any) {
		host["SecurityOpt"] = slices.DeleteFunc(host["SecurityOpt"].([]any), func(option any) bool { return strings.HasPrefix(option.(string), prefix) })
	}
}

var dropped = []struct {
	name   string
	alter  alteration
	checks []string
}{
	{"read-only root", without("ReadonlyRootfs"), []string{"read_only_root", "writable_mounts", "docker_read_only_root"}},
	{"seccomp", withoutOption("seccomp"), []string{"seccomp_denies_ptrace", "docker_seccomp"}},
	{"no new privileges", withoutOption("no-new"), []string{"no_new_privileges", "seccomp_list", "docker_no_new_privileges"}},
	{"capabilities", without("CapDrop"), []string{"capabilities", "docker_capabilities"}},
	{"user", without("User"), []string{"user", "group", "docker_user"}},
	{"memory", without("Memory", "MemorySwap"), []string{"memory_limit", "docker_memory"}},
	{"cpu", without("CpuQuota"), []string{"cpu_limit", "docker_cpus"}},
	{"pids", without("PidsLimit"), []string{"pids_limit", "docker_pids"}},
	// An engine with no bridge disables the network by itself, which leaves the other checks nothing to see.
	{"network", without("NetworkMode", "NetworkDisabled"), []string{"docker_network_mode"}},
	// The host's /dev/null stands in for a device that a runtime adds. It is bound, since none can be made in a user namespace.
	{"lack of devices", func(_, host map[string]any) {
		host["Mounts"] = append(host["Mounts"].([]any), map[string]any{"Type": "bind", "Source": "/dev/null", "Target": "/dev/dri/card0"})
	}, []string{"devices", "docker_host_access"}},
	{"lack of granted devices", func(_, host map[string]any) {
		host["Devices"] = []any{map[string]any{"PathOnHost": "/dev/null", "PathInContainer": "/dev/null", "CgroupPermissions": "rw"}}
	}, []string{"docker_host_access"}},
	{"tmpfs size", func(_, host map[string]any) { host["Tmpfs"].(map[string]any)["/tmp"] = "rw" }, []string{"writable_mounts"}},
}

// wantRefused runs a command, and wants the sandbox destroyed for those checks before it could start.
func wantRefused(t *testing.T, d *rig.Daemon, profile string, checks []string) {
	t.Helper()
	_, err := d.Run(t.Context(), api.Run{Command: api.Command{Shell: "true"}, Sandbox: api.Spec{Profile: profile}})
	problem := rig.WantError(t, err, api.CodeAttestationFailed)

	attestations := d.In(t).Logged(api.EventSandboxAttestation)
	id := attestations[len(attestations)-1].SandboxID
	attestation, err := d.Attestation(t.Context(), id)
	rig.Check(t, err)
	for _, name := range checks {
		rig.WantText(t, problem.Detail, " "+name+" (expected ")
		if check := checkNamed(t, attestation, name); check.Passed || attestation.Passed {
			t.Errorf("the attestation that is kept has passed = %v and %+v", attestation.Passed, check)
		}
	}
	for _, eventType := range []api.EventType{api.EventSandboxCreated, api.EventCommandEnded} {
		if events := d.In(t).Logged(eventType); len(events) > 0 {
			t.Errorf("%s was logged: %s", eventType, events[0].Data)
		}
	}
}

func TestAttestationCatchesEachDroppedSetting(t *testing.T) {
	t.Parallel()
	proxy := rig.NewDockerProxy(t)
	d := rig.Start(t, rig.Options{DockerHost: proxy.Host})
	for _, setting := range dropped {
		t.Run(setting.name, func(t *testing.T) {
			proxy.AlterCreate(setting.alter)
			wantRefused(t, d, "default", setting.checks)
		})
	}
	d.AwaitNoContainers()

	proxy.AlterCreate(without())
	d.Box(api.Spec{}).Want("echo sound", "sound")
}

func TestPoolNeverHoldsAContainerWithADroppedSetting(t *testing.T) {
	t.Parallel()
	proxy := rig.NewDockerProxy(t)
	d := rig.Start(t, rig.Options{DockerHost: proxy.Host})
	var profile string
	for i, setting := range dropped {
		// A new profile each time, since the pool pauses after one has failed. Its writable place marks its containers.
		profile = fmt.Sprint("p", i)
		var spare atomic.Value
		proxy.AlterCreate(func(config, host map[string]any) {
			setting.alter(config, host)
			if _, ours := host["Tmpfs"].(map[string]any)[fmt.Sprint("/p", i)]; ours {
				spare.CompareAndSwap(nil, config["Labels"].(map[string]any)["sandboxd.sandbox"])
			}
		})
		if !d.Reload(fmt.Sprintf("profiles: {default: {pool: 0}, %s: {pool: 1, tmpfs: {/%[1]s: 1MiB}}}", profile)) {
			t.Fatal("the configuration was refused")
		}
		rig.Eventually(t, "the pool has started and removed a container without its "+setting.name, func() bool {
			id, asked := spare.Load().(string)
			if !asked {
				return false
			}
			_, sinceTheStart, _ := strings.Cut(history(t, id), "start")
			return strings.Contains(sinceTheStart, "destroy")
		})
	}
	wantRefused(t, d, profile, dropped[len(dropped)-1].checks)
}

// history returns what the engine has lately done to a sandbox's container.
func history(t *testing.T, id string) string {
	return rig.Docker(t, "events", "--since", "5m", "--until", "0s", "--filter", "label=sandboxd.sandbox="+id, "--format", "{{.Action}}")
}
