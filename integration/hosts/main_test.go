//go:build integration

// Package hosts_test covers what differs between hosts. It runs on any engine,
// and `make test-hosts` runs it on several.
package hosts_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestMain(m *testing.M) {
	if err := checkEngine(os.Getenv("SANDBOXD_TEST_ENGINE")); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(rig.Main(m))
}

// checkEngine keeps a run from passing on another engine than the one that it names.
func checkEngine(name string) error {
	marks := map[string][]string{
		"docker-29":    {"Server Version: 29", "io.containerd.snapshotter"},
		"runc-1.3.3":   {"runc 1.3.3"},
		"userns-remap": {"userns"},
	}[name]
	if marks == nil {
		return nil
	}
	said, err := exec.Command("sh", "-ec", "docker info; docker version --format '{{range .Server.Components}}{{.Name}} {{.Version}} {{end}}'").Output()
	if err != nil {
		return fmt.Errorf("ask Docker what it is: %w", err)
	}
	for _, mark := range marks {
		if !strings.Contains(string(said), mark) {
			return fmt.Errorf("this engine is not %s, since it does not say %q:\n%s", name, mark, said)
		}
	}
	return nil
}
