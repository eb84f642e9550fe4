package containers

import (
	"strings"
	"testing"
)

func TestAgentThatWouldNotRunInEveryImageIsRefused(t *testing.T) {
	for path, want := range map[string]string{
		"/bin/sh":                "CGO_ENABLED=0",
		"testdata/settings.json": "not a Linux program",
		"testdata/absent":        "beside sandboxd",
	} {
		if _, err := readAgent(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("readAgent(%s) = %v, want an error that says %q", path, err, want)
		}
	}
}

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
