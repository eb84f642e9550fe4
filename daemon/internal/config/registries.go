package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/document"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const (
	defaultPulledImageBytes = 50 << 30
	minPulledImageBytes     = 1 << 20
)

// No message here quotes a value, since a password may have been pasted in place of any.
type registries map[string]struct {
	Username     string `yaml:"username"`
	PasswordFile string `yaml:"password_file"`
}

func (r registries) resolve(at document.Place) map[string]*containers.Login {
	logins := map[string]*containers.Login{}
	for _, host := range slices.Sorted(maps.Keys(r)) {
		const path = "any/image"
		name, ok := containers.ParseImageName(host + "/" + path)
		if !ok || name.Path != path {
			at.Unnamed(host).Fail("a registry is named as in an image's name, by its host and perhaps a port, such as registry.example.com:5000")
			continue
		}
		entry, at := r[host], at.At(host)
		if logins[name.Registry] != nil {
			at.Fail("this registry is listed twice")
		}
		if entry.Username == "" || !printable(entry.Username) || strings.Contains(entry.Username, ":") {
			at.At("username").Fail("is required, in printable ASCII with no colon")
		}
		password := readKey(at.At("password_file"), entry.PasswordFile)
		logins[name.Registry] = &containers.Login{Username: entry.Username, Password: func() string { return password }}
	}
	return logins
}

func resolvePulledImages(at document.Place, bytes size) int64 {
	if bytes != 0 && bytes < minPulledImageBytes {
		at.Fail("must be at least 1MiB; a number with no unit is bytes")
	}
	return int64(cmp.Or(bytes, defaultPulledImageBytes))
}

// resolveImages checks a profile's list, and returns the patterns in it.
func resolveImages(at document.Place, images []string) (patterns []policy.ImagePattern) {
	for i, text := range images {
		if !policy.IsImagePattern(text) {
			checkImage(at.Item(i), text)
			continue
		}
		pattern, err := policy.ParseImagePattern(text)
		if err != nil {
			at.Item(i).Fail("%q is not a pattern of images: %v", text, err)
			continue
		}
		patterns = append(patterns, pattern)
	}
	return patterns
}
