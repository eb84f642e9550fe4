package daemon

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
)

func parse(t *testing.T, text string) *config.Config {
	t.Helper()
	loaded, err := config.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

func TestAReloadChangesNothingOfTheEngineButWhatIsTakenOnTrust(t *testing.T) {
	const trusting = "kubernetes: {namespace: a, accept_unverified: [pids_limit]}"
	for _, c := range []struct {
		old, loaded, namespace string
		trusted                []string
		warns                  bool
	}{
		{"", trusting, "", nil, true},
		{trusting, "", "a", []string{"pids_limit"}, true},
		{trusting, "kubernetes: {namespace: a}", "a", nil, false},
		{trusting, "kubernetes: {namespace: b}", "a", nil, true},
	} {
		loaded := parse(t, c.loaded)

		keepEngine(parse(t, c.old), loaded)

		var namespace string
		if loaded.Kubernetes != nil {
			namespace = loaded.Kubernetes.Namespace
		}
		profile := loaded.Profiles["default"]
		inPods := profile.Engine == api.EngineKubernetes
		if namespace != c.namespace || inPods != (namespace != "") || !slices.Equal(profile.Unverified, c.trusted) || (loaded.Warnings != nil) != c.warns {
			t.Errorf("from %q to %q: namespace %q, engine %q, trusts %v, warns %q", c.old, c.loaded, namespace, profile.Engine, profile.Unverified, loaded.Warnings)
		}
	}
}

func TestAClustersStateIsNeverSweptByDocker(t *testing.T) {
	dir := t.TempDir()
	empty := filepath.Join(dir, "config.yaml")
	for _, name := range []string{empty, filepath.Join(dir, clusterMark)} {
		if err := os.WriteFile(name, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}

	err := Sweep(t.Context(), Options{Config: empty, StateDir: dir, Log: logrus.New()})

	if err == nil || !strings.Contains(err.Error(), "its sandboxes were on Kubernetes") {
		t.Errorf("Sweep() = %v", err)
	}
}
