//go:build integration

package promises_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

const policiesFile = "policies.jsonl"

// pinned is the policy that a release gave to a request, under a configuration.
type pinned struct {
	Config  string   `json:"config"`
	Spec    api.Spec `json:"spec"`
	ImageID string   `json:"image_id"`
	// Policy is the exact text that was hashed.
	Policy string `json:"policy"`
	Hash   string `json:"hash"`
}

func hashOf(policy string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(policy))) }

func policyOf(t *testing.T, d *rig.Daemon, id string) string {
	_, reply := d.Raw("GET", "/v1/sandboxes/"+id+"/attestation", "")
	var attestation struct{ Policy json.RawMessage }
	rig.Check(t, json.Unmarshal([]byte(reply), &attestation))
	return string(attestation.Policy)
}

func baseImageID(t *testing.T) string {
	return rig.Docker(t, "image", "inspect", "--format", "{{.Id}}", "sandboxd/base")
}

func TestAPinnedPolicyHashStillHolds(t *testing.T) {
	eachRelease(t, recordPolicies, func(t *testing.T, r release) {
		for _, old := range decodeLines[pinned](t, r.read(t, policiesFile)) {
			if hashOf(old.Policy) != old.Hash {
				t.Fatalf("the fixture's policy does not have the hash %s", old.Hash)
			}
			// Each machine builds its own image, whose id is part of the policy.
			want := strings.ReplaceAll(old.Policy, old.ImageID, baseImageID(t))
			d := rig.Start(t, rig.Options{Config: old.Config})

			box := d.Box(old.Spec)

			if box.PolicyHash != hashOf(want) {
				t.Errorf("policy_hash = %s, want %s\n got %s\nwant %s", box.PolicyHash, hashOf(want), policyOf(t, d, box.ID), want)
				continue
			}
			old.Spec.ExpectPolicy = hashOf(want)
			d.Box(old.Spec)
		}
	})
}

func recordPolicies(t *testing.T, r release) {
	policies := []pinned{
		{Config: "profiles: {default: {pool: 0}}"},
		{
			Config: `profiles: {default: {pool: 0, tmpfs: {/scratch: 1MiB}, ` +
				`filesystem: {read_only: [/], read_write: [/workspace, /tmp, /dev], landlock: best_effort}, ` +
				`network: {allow: [api.test, 10.1.0.0/16], hosts: {api.test: 10.1.0.9}, ` +
				`rules: [{host: api.test, access: read-only, deny: [{path: "/admin/**"}]}]}}}`,
			Spec: api.Spec{Limits: api.Limits{MemoryBytes: 256 << 20, CPUs: 0.5, Pids: 64}, Network: api.Network{Mode: api.NetworkAllowlist}},
		},
	}
	for i := range policies {
		entry := &policies[i]
		d := rig.Start(t, rig.Options{Config: entry.Config})
		box := d.Box(entry.Spec)
		entry.ImageID = baseImageID(t)
		entry.Policy = policyOf(t, d, box.ID)
		entry.Hash = box.PolicyHash
	}
	writeRecords(t, r, policiesFile, policies)
}
