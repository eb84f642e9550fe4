package config

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

func TestAFaultInKubernetesIsNamed(t *testing.T) {
	const cluster = "kubernetes: {namespace: a}\n"
	for text, want := range map[string]string{
		"kubernetes:":                        "namespace",
		"kubernetes: {}":                     "namespace",
		"kubernetes: {namespace: Sandboxes}": "small letters",
		"kubernetes: {namespace: a, kubeconfig: ~/.kube/config}":          "absolute path",
		"kubernetes: {namespace: a, agent_image: 'a b'}":                  "not an image's name",
		"kubernetes: {namespace: a, accept_unverified: [network_canary]}": "only these checks",
		"kubernetes: {namespace: a, accept_unverified: [memory_limit]}":   "only these checks",
		"kubernetes: {namespace: a, image_pull_secrets: [A_B]}":           "name of a Secret",
		"kubernetes: {namespace: a, tolerations: [{operator: exists}]}":   "Equal or Exists",
		"kubernetes: {namespace: a, tolerations: [{effect: Never}]}":      "NoSchedule",
		cluster + "profiles: {a: {runtime: My_Runtime}}":                  "RuntimeClass",
		cluster + "profiles: {a: {limits: {disk: 1GiB}}}":                 "disk_quota: policed",

		cluster + "registries: {example.com: {username: a, password_file: " + passwordFile(t, "b") + "}}": "image_pull_secrets",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngives %v, want %q", text, err, want)
		}
	}
}

func TestEveryProfileOfAClusterHasWhatIsTakenOnTrustInOneSpelling(t *testing.T) {
	loaded := mustLoad(t, "kubernetes: {namespace: a, accept_unverified: [swap_limit, pids_limit, swap_limit]}\nprofiles: {other: {}}")

	for name, profile := range loaded.Profiles {
		if profile.Engine != api.EngineKubernetes || !slices.Equal(profile.Unverified, []string{"pids_limit", "swap_limit"}) {
			t.Errorf("%s has the engine %q, and trusts %v", name, profile.Engine, profile.Unverified)
		}
	}
}

func TestAFileOfKeysIsReadAsAnEditorSavesIt(t *testing.T) {
	text, lines, err := NewKey("web", "sbxd_", false)
	if err != nil {
		t.Fatal(err)
	}
	for _, saved := range []string{lines, "\ufeff" + strings.ReplaceAll(lines, "\n", "\r\n")} {
		if key, found := mustLoad(t, "keys_file: "+passwordFile(t, saved)).Keys.Find(text); !found || key.Name != "web" {
			t.Errorf("%q gives the key %+v", saved, key)
		}
	}
	for config, want := range map[string]string{
		lines + "keys_file: " + passwordFile(t, lines):                 "keep one of the two",
		"keys_file: " + passwordFile(t, "profiles: {}"):                "profiles",
		"keys_file: " + passwordFile(t, text):                          "keys_file",
		"keys_file: " + passwordFile(t, fmt.Sprint(text, "\n", lines)): "keys_file",
		"keys_file: /absent":                                           "cannot be read",
	} {
		if _, err := Parse(config); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), text) {
			t.Errorf("%s\ngives %v, want %q and no key", config, err, want)
		}
	}
}

func TestOpenEgressDoesNotReachAClustersOwnRanges(t *testing.T) {
	loaded := mustLoad(t, `{kubernetes: {namespace: a, private_ranges: [8.8.0.0/16]}, profiles: {default: {network: {allow_open: true}}}}`)
	reach, err := loaded.Profiles["default"].Reach(api.Network{Mode: api.NetworkOpen})
	if err != nil {
		t.Fatal(err)
	}

	for text, want := range map[string]bool{"9.9.9.9": true, "8.8.8.8": false, "64:ff9b::8.8.8.8": false, "34.118.224.1": false} {
		address := netip.MustParseAddr(text)
		if got := reach.Admits(policy.Target{Address: address, Port: 443}, address, nil); got != want {
			t.Errorf("%s is admitted: %v", text, got)
		}
	}
}
