package docker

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
