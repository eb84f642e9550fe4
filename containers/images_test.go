package containers

import "testing"

func TestOurOwnImagesAreNeverPulledUnderAnySpelling(t *testing.T) {
	for name, want := range map[string]bool{
		"sandboxd/base": true, "sandboxd/data:latest": true, "docker.io/sandboxd/base": true,
		"debian": false, "registry.test/sandboxd/base": false, "sandboxd-team/base": false,
	} {
		if _, ours := BuiltLocally(name); ours != want {
			t.Errorf("BuiltLocally(%s) = %v, want %v", name, ours, want)
		}
	}
}
