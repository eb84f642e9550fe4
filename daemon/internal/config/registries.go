package config

import (
	"github.com/sandboxd/sandboxd/daemon/internal/document"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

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
