// Package policy turns a profile and a request into the one policy that a
// sandbox is held to. It does no I/O.
package policy

import (
	"net/netip"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
)

// DefaultProfile is the profile of a request that names none.
const DefaultProfile = "default"

// Profile gives defaults, and the most that a request may ask for.
type Profile struct {
	Name              string
	Image             string
	Images            []string // names and patterns, as they were written
	ImagePatterns     []ImagePattern
	Limits, MaxLimits api.Limits
	TTL, MaxTTL       time.Duration
	Pool              int
	Python            Python
	Env               map[string]string
	Tmpfs             []api.Tmpfs
	Filesystem        *api.Filesystem
	Runtime           string // empty for the engine's default
	// Engine and Unverified are the daemon's, and as in a policy.
	Engine     api.Engine
	Unverified []string

	// Root makes root the user of a request that names none. Policed accepts disks that have no hard quota.
	Root, AllowRoot, AllowDebug, Policed bool
	// Reuse lets a container serve the same owner and policy again.
	Reuse bool

	Audience
	// JobsOnly closes the profile to all but the kinds that name it.
	JobsOnly bool

	Allow     []Rule
	AllowOpen bool
	Hosts     map[string]netip.Addr
	Rules     *HostRules
	Upstream  *Upstream
	// Inner is the daemon's, and as in a Reach.
	Inner []netip.Prefix
}

// Python is what a profile's pooled containers keep started. The zero Python is nothing.
type Python struct {
	Warm    WarmPython
	Imports []string // dotted module names
}

// WarmPython names a way to run cells.
type WarmPython string

// What can be kept started.
const (
	WarmInterpreter WarmPython = "interpreter" // for a one-off cell
	WarmKernel      WarmPython = "kernel"
)

// OpenTo says whether the caller may use the profile. Being an admin does not count.
func (p *Profile) OpenTo(caller Principal) bool {
	return !p.JobsOnly && p.Admits(caller)
}

// Describe returns what callers may know of the profile.
func (p *Profile) Describe() api.Profile {
	described := api.Profile{
		User: p.DefaultPlan().User().Name, AllowRoot: p.AllowRoot, AllowDebug: p.AllowDebug, Runtime: p.Runtime,
		Name: p.Name, Image: p.Image, Images: append([]string{}, p.Images...), Limits: p.Limits, MaxLimits: p.MaxLimits,
		TTLSeconds: p.TTL.Seconds(), MaxTTLSeconds: p.MaxTTL.Seconds(), Allow: ruleTexts(p.Allow), AllowOpen: p.AllowOpen,
	}
	if p.Reuse {
		described.Reuse = api.ReuseOwner
	}
	return described
}

// Reserves returns what a sandbox with those limits takes of the memory quotas, which is all that the host lets it have.
func (p *Profile) Reserves(limits api.Limits) (memoryBytes int64) {
	return containers.HostLimits(p.Runtime, limits).MemoryBytes
}
