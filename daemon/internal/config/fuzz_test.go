package config

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// A configuration that is accepted has sound values, and every refusal names a line.
func FuzzParse(f *testing.F) {
	shipped, err := os.ReadFile("../../../scripts/package/config.yaml")
	if err != nil {
		f.Fatal(err)
	}
	// In short parts, which are quicker to change and to shrink.
	comment := regexp.MustCompile(`(?m) *#.*$`)
	for block := range strings.SplitSeq(uncomment(string(shipped)), "\n\n") {
		f.Add(strings.TrimSpace(comment.ReplaceAllString(block, "")))
	}
	f.Add(clean)
	f.Add("profiles:\n  a: &a {pool: 1, network: {allow: [a.test], hosts: {a.test: 10.0.0.1}}}\n  b:\n    <<: [*a]\n    ? ttl\n    : !!str 1d")
	f.Add("kinds: {k: {command: [x, '{module}'], modules: {prefix: a.*, dir: /a}, options: {-a: [b], --c: {pattern: d+}}}}")
	namesHostFile := regexp.MustCompile(`(\b|_)file\b|systemd|\\`)
	located := regexp.MustCompile(`^line \d+: `)
	f.Fuzz(func(t *testing.T, text string) {
		if namesHostFile.MatchString(text) {
			return // made-up paths must not be opened
		}
		config, err := Parse(text)
		if err != nil {
			if !located.MatchString(err.Error()) {
				t.Fatalf("the error names no line: %v", err)
			}
			return
		}
		if config.Profiles["default"] == nil || config.Retention <= 0 || config.Quotas.Tenant.MemoryBytes <= 0 {
			t.Fatalf("config = %+v", config)
		}
		for _, p := range config.Profiles {
			usual, most := p.Limits, p.MaxLimits
			positive := usual.MemoryBytes > 0 && usual.CPUs > 0 && usual.Pids > 0 && p.TTL > 0
			if !positive || usual.MemoryBytes > most.MemoryBytes || usual.CPUs > most.CPUs || usual.Pids > most.Pids || p.TTL > p.MaxTTL {
				t.Fatalf("profile = %+v", p)
			}
		}
		for _, kind := range config.Kinds {
			if len(kind.Command) == 0 || kind.Concurrency < 1 || kind.Project != nil && !kind.Restricted {
				t.Fatalf("kind = %+v", kind)
			}
		}
	})
}
