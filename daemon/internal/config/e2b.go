package config

import (
	"maps"
	"slices"

	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/document"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// E2B turns on E2B's protocol.
type E2B struct {
	// Templates has a profile's name for each of E2B's template ids.
	Templates map[string]string `yaml:"templates"`
}

func (c *Config) checkE2B(doc document.Place) {
	if c.E2B == nil {
		return
	}
	at := doc.At("e2b")
	if c.Listen == nil {
		at.Warn("has no effect without listen, since E2B's SDKs cannot use the socket")
	}
	if len(c.E2B.Templates) == 0 {
		at.Fail("needs templates, as in `templates: {base: default}`")
	}
	for _, id := range slices.Sorted(maps.Keys(c.E2B.Templates)) {
		at := at.At("templates").At(id)
		profile := c.Profiles[c.E2B.Templates[id]]
		switch {
		case profile == nil:
			at.Fail("there is no profile %q", c.E2B.Templates[id])
		case profile.JobsOnly:
			at.Fail("the profile %q is only for jobs", profile.Name)
		case profile.Filesystem != nil && !slices.ContainsFunc(profile.Filesystem.ReadWrite, holdsGuestHome):
			at.Fail("the profile %q needs %s in its filesystem.read_write", profile.Name, link.GuestHome)
		}
	}
}

func holdsGuestHome(dir string) bool { return policy.Within(dir, link.GuestHome) }
