package config

import (
	"strings"
	"testing"
)

func TestNoProjectOverlapsWhereEnginesAndSystemdKeepThings(t *testing.T) {
	for path, refused := range map[string]bool{
		"/var/lib/containerd": true, "/var/lib/containerd/p": true, "/var/lib/docker/volumes/v": true, "/var/lib": true,
		"/var/snap/docker/common": true, "/run": true, "/run/containerd": true, "/run/docker/p": true, "/run/credentials/a.service": true,
		"/var/lib/containerd-notes": false, "/var/lib/reports": false, "/run/media/ann/disk": false,
	} {
		_, err := Parse("kinds: {a: {command: [true], users: [], project: {path: " + path + "}}}")
		if refused && (err == nil || !strings.Contains(err.Error(), "would show a job the host's")) || !refused && err != nil {
			t.Errorf("%s gave %v", path, err)
		}
	}
}
