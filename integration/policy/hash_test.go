//go:build integration

package policy_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestPolicyHashIsStableAndCanBePinned(t *testing.T) {
	t.Parallel()
	const config = "profiles: {default: {pool: 0, env: {TOKEN: profile-secret}, network: {allow: [pkg.test]}%s}}"
	d := rig.Start(t, rig.Options{Config: fmt.Sprintf(config, "")})
	first := d.Box(api.Spec{Name: "first", Env: map[string]string{"KEY": "caller-secret"}, Owner: "owner-secret", TTLSeconds: 600})

	_, text := d.Raw("GET", "/v1/sandboxes/first/attestation", "")
	_, events := d.Raw("GET", "/v1/events", "")
	if strings.Contains(text+events+d.Log(), "-secret") {
		t.Errorf("a secret is in the attestation, the events or the log:\n%s\n%s", text, events)
	}
	var raw struct{ Policy json.RawMessage }
	rig.Check(t, json.Unmarshal([]byte(text), &raw))
	if digest := fmt.Sprintf("sha256:%x", sha256.Sum256(raw.Policy)); digest != first.PolicyHash {
		t.Errorf("policy_hash = %s, but the policy's JSON has %s", first.PolicyHash, digest)
	}

	d.Stop()
	d.Launch()
	pinned := d.Box(api.Spec{ExpectPolicy: first.PolicyHash})
	if pinned.PolicyHash != first.PolicyHash || !pinned.Network.Locked {
		t.Errorf("after a restart, a pinned sandbox has %s and %+v, want %s and a lock", pinned.PolicyHash, pinned.Network, first.PolicyHash)
	}
	_, err := d.Patch(t.Context(), pinned.ID, api.Patch{Network: &api.Network{Mode: api.NetworkAllowlist}})
	rig.WantError(t, err, api.CodeConflict, "locked")

	for _, other := range []api.Spec{{Limits: api.Limits{Pids: 99}}, {Network: api.Network{Mode: api.NetworkAllowlist}}} {
		other.ExpectPolicy = first.PolicyHash
		_, err = d.Create(t.Context(), other)
		rig.WantError(t, err, api.CodeAttestationFailed, "expect_policy", "policy_hash")
	}
	d.Reload(fmt.Sprintf(config, ", tmpfs: {/more: 1MiB}"))
	_, err = d.Create(t.Context(), api.Spec{ExpectPolicy: first.PolicyHash})
	rig.WantError(t, err, api.CodeAttestationFailed, "expect_policy")
	if containers := d.Containers(); len(containers) != 1 {
		t.Errorf("containers = %v, want only the pinned sandbox's", containers)
	}
}

func TestWarmSandboxIsAttestedAndItsRecordOutlivesIt(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: "profiles: {default: {pool: 1, network: {allow: [pkg.test]}}}"})
	var box rig.Box
	rig.Eventually(t, "a sandbox comes from the pool", func() bool {
		if len(d.Containers()) == 0 {
			return false
		}
		box = d.Box(api.Spec{Network: api.Network{Mode: api.NetworkAllowlist}})
		_, err := d.Delete(t.Context(), box.ID)
		rig.Check(t, err)
		box.AwaitGone(api.EndDeleted)
		return logged[struct{ Warm bool }](t, d.Caller, api.EventSandboxCreated, box.ID)[0].Warm
	})
	d.Stop()
	d.Launch()

	attestation, err := d.Attestation(t.Context(), box.ID)
	rig.Check(t, err)
	if !attestation.Passed || attestation.PolicyHash != box.PolicyHash || !reflect.DeepEqual(attestation.Policy.Network.Allow, []string{"pkg.test"}) {
		t.Errorf("attestation = %+v, want a pass for the caller's own policy %s", attestation, box.PolicyHash)
	}
	seen := rig.ByRuntime(
		map[string]string{"no_new_privileges": "1", "seccomp_mode": "2", "seccomp_denies_ptrace": "EPERM", "memory_limit": "1073741824"},
		map[string]string{"no_new_privileges_by_prctl": "1", "seccomp_mode_by_prctl": "2", "memory_limit_on_host": "1207959552"})
	maps.Copy(seen, map[string]string{
		"user": "65532 65532 65532 65532", "capabilities": "none", "read_only_root": "EROFS", "network_interfaces": "lo", "network_routes": "none",
	})
	if rig.Kube() {
		maps.DeleteFunc(seen, func(name, _ string) bool {
			return strings.HasPrefix(name, "network_") || name == "seccomp_denies_ptrace"
		})
		maps.Copy(seen, map[string]string{"network_canary": "unreachable", "network_node": "unreachable", "seccomp_denies_userfaultfd": "EPERM"})
	}
	for name, observed := range seen {
		if check := checkNamed(t, attestation, name); check.Observed != observed {
			t.Errorf("%+v, want %s observed", check, observed)
		}
	}
	if events := logged[api.Attestation](t, d.Caller, api.EventSandboxAttestation, box.ID); !reflect.DeepEqual(events, []api.Attestation{attestation}) {
		t.Errorf("attestation events = %+v, want the one that the route gives", events)
	}
	want := []api.Cleanup{{Status: api.CleanupSucceeded, ProcessesEnded: true, ContainerRemoved: true}}
	if events := logged[api.Cleanup](t, d.Caller, api.EventSandboxCleanup, box.ID); !reflect.DeepEqual(events, want) || *box.Now().Cleanup != want[0] {
		t.Errorf("cleanup events = %+v and the record has %+v, want %+v", events, box.Now().Cleanup, want)
	}
}
