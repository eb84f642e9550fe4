// Package policy turns a profile and a request into the one policy that a
// sandbox is held to. It does no I/O.
package policy

import (
	"net/netip"
	"time"

	"github.com/sandboxd/sandboxd/api"
)

// DefaultProfile is the profile of a request that names none.
const DefaultProfile = "default"

// Caller is who sent a request.
type Caller struct {
	UID    uint32
	Groups []uint32
	Admin  bool
	// Tenant, if set, is the one end user that the request speaks for.
	Tenant string
}

// Sees is the whole of tenancy: whether the caller may know of a thing that
// belongs to uid and tenant. Tenant names are each uid's own, so a tenant
// narrows an admin to its own uid too.
func (c Caller) Sees(uid uint32, tenant string) bool {
	if c.Tenant != "" {
		return uid == c.UID && tenant == c.Tenant
	}
	return c.Admin || uid == c.UID
}

// SeesAll says whether the request has an admin's view.
func (c Caller) SeesAll() bool { return c.Admin && c.Tenant == "" }

// Profile gives defaults, and the most that a request may ask for.
type Profile struct {
	Name              string
	Image             string
	Images            []string
	Limits, MaxLimits api.Limits
	TTL, MaxTTL       time.Duration
	Pool              int
	Python            Python
	Env               map[string]string
	Tmpfs             []api.Tmpfs
	Filesystem        *api.Filesystem

	// Restricted profiles are open only to Users and Groups, which may be empty.
	Restricted    bool
	Users, Groups []uint32
	// JobsOnly closes the profile to all but the kinds that name it.
	JobsOnly bool

	Allow     []Rule
	AllowOpen bool
	Hosts     map[string]netip.Addr
	Rules     *HostRules
	Upstream  *Upstream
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
func (p *Profile) OpenTo(caller Caller) bool {
	return !p.JobsOnly && (!p.Restricted || among(caller, p.Users, p.Groups))
}

// Describe returns what callers may know of the profile.
func (p *Profile) Describe() api.Profile {
	return api.Profile{
		Name: p.Name, Image: p.Image, Images: append([]string{}, p.Images...), Limits: p.Limits, MaxLimits: p.MaxLimits,
		TTLSeconds: p.TTL.Seconds(), MaxTTLSeconds: p.MaxTTL.Seconds(), Allow: ruleTexts(p.Allow), AllowOpen: p.AllowOpen,
	}
}
