package docker

import (
	"encoding/json"
	"flag"
	"os"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
)

var update = flag.Bool("update", false, "rewrite the golden file")

// A change to the golden file is a change to every sandbox's confinement.
func TestSettingsAreExactlyThoseReviewed(t *testing.T) {
	const golden = "testdata/settings.json"
	config, hostConfig := site{instance: "inst", dir: "/state", agent: "/state/agent", denials: map[bool]string{false: "PROFILE"}}.settings(containers.Spec{
		SandboxID: "sb-1", ImageID: "sha256:image", UID: containers.UID, GID: containers.UID,
		Limits: api.Limits{MemoryBytes: 1 << 30, CPUs: 1.5, Pids: 100},
		Writable: []api.Tmpfs{
			{Path: "/workspace", SizeBytes: 512 << 20}, {Path: "/tmp", SizeBytes: 1 << 20}, {Path: "/dev/shm", SizeBytes: 256 << 20},
		},
	}, host{}, containers.Image{Env: []string{"PATH=/bin", "GOGC=off", "NVIDIA_VISIBLE_DEVICES=all", "AMD_VISIBLE_DEVICES=all", "BARE", "=nameless"}})
	got, err := json.MarshalIndent(map[string]any{"Config": config, "HostConfig": hostConfig}, "", "  ")
	if got = append(got, '\n'); err == nil && *update {
		err = os.WriteFile(golden, got, 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	if want, _ := os.ReadFile(golden); string(got) != string(want) {
		t.Errorf("the settings differ from %s; if that is meant, run with -update. They are:\n%s", golden, got)
	}
}
