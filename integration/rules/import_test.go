//go:build integration

package rules_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestAnImportedPolicyLoadsAttestsAndHolds(t *testing.T) {
	t.Parallel()
	const file = "testdata/survey-policy.yaml"
	sandboxd := func(args ...string) *exec.Cmd { return exec.Command(rig.Program("sandboxd"), args...) }
	refusal, err := sandboxd("import-policy", file).CombinedOutput()
	if rig.WantText(t, string(refusal), "network_policies.tides.binaries", "--ignore binaries"); err == nil || strings.Contains(string(refusal), "profiles:") {
		t.Fatalf("a policy with binaries was imported: %s", refusal)
	}
	imported := rig.Output(t, sandboxd("import-policy", file, "--ignore", "binaries", "--name", "survey"))
	rig.Output(t, sandboxd("check-config", write(t, "imported.yaml", imported)))

	w := newSite(t, "api.tides.test")
	w.site.HTTPS(443, w.certificate)
	w.Daemon = rig.Start(t, rig.Options{Env: []string{"CREDENTIALS_DIRECTORY=" + filepath.Dir(write(t, "tides", key))}, Config: strings.NewReplacer(
		"profiles:\n", "profiles:\n  default: {pool: 0}\n",
		"    network:\n", fmt.Sprintf("    pool: 0\n    users: [%d]\n    network:\n      hosts: {api.tides.test: %s}\n      ca_file: %s\n", os.Getuid(), w.site.Address, w.rootsFile),
		"allow: [", fmt.Sprintf("allow: [%s/32, ", w.site.Address),
		"name: \"tide-tables\"\n", "name: tide-tables\n          credential: {header: Authorization, systemd: tides}\n",
	).Replace(imported)})
	box := w.Box(api.Spec{Profile: "survey", Network: online()})

	attestation, err := w.Attestation(t.Context(), box.ID)
	rig.Check(t, err)
	if policy := attestation.Policy; !attestation.Passed || policy.Filesystem.Landlock != api.LandlockRequired || len(policy.Egress.Rules) != 5 {
		t.Errorf("attestation = %+v, want a pass with Landlock and five rules", attestation)
	}
	box.Want("touch /sandbox/a /workspace/b && ! ls /home/sandbox 2>/dev/null && id -un", "sandbox")
	box.Want("curl -sS https://api.tides.test/curl", "ok")
	box.Want(direct+`python3 -c 'import urllib.request as u; print(u.urlopen("https://api.tides.test/python").read().decode())'`, "ok")
	w.wantAuthorization(t, "api.tides.test/curl", key)
	w.wantAuthorization(t, "api.tides.test/python", key)
	w.wantRefused(t, box, "curl -d x https://api.tides.test/", "tide-tables", "read-only")
}
