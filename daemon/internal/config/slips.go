package config

import (
	"net/netip"
	"strings"

	"github.com/docker/go-units"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/document"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// warnOfSlips finds what is valid key by key, and cannot do what its writer meant.
func (c *Config) warnOfSlips(doc document.Place) {
	profiles := doc.At("profiles")
	for name, profile := range c.Profiles {
		if strings.EqualFold(name, policy.DefaultProfile) && name != policy.DefaultProfile {
			profiles.At(name).Warn("a request that names no profile does not get this one; that is %q, in lower case", policy.DefaultProfile)
		}
		c.Quotas.warnOfMisfit(profile, doc)
	}
	for name, kind := range c.Kinds {
		if c.Quotas.JobLogBytes != 0 && kind.MaxLogBytes > c.Quotas.JobLogBytes {
			doc.At("quotas").At("job_logs").Warn("is below the max_log of the kind %q, so one job with a long log is pruned as soon as it ends", name)
		}
	}
}

// warnOfMisfit names the widest quota that has no room for one sandbox of a profile.
func (q Quotas) warnOfMisfit(profile *policy.Profile, doc document.Place) {
	need := profile.Reserves(profile.Limits)
	var key string
	switch {
	case need > q.All.MemoryBytes:
		key = "memory"
	case need > q.User.MemoryBytes:
		key = "memory_per_user"
	case need > q.Tenant.MemoryBytes:
		key = "memory_per_tenant"
	default:
		return
	}
	at := doc.At("profiles").At(profile.Name).At("limits").At("memory")
	if !at.Written() {
		at = doc.At("quotas").At(key)
	}
	at.Warn("the profile %q gives a sandbox %s, which is above quotas.%s, so a request must ask for less or is refused",
		profile.Name, units.BytesSize(float64(need)), key)
}

// warnIfClosed finds a fixed answer that every connection would be refused for.
func warnIfClosed(profile *policy.Profile, address netip.Addr, at document.Place) {
	alone := netip.PrefixFrom(address, address.BitLen())
	rule, err := policy.ParseRule(alone.String())
	if err != nil || policy.Public(address) {
		return
	}
	reach, _ := profile.Reach(api.Network{Mode: api.NetworkAllowlist}) // a profile with no network opens nothing
	if !rule.Meets(reach.Private) {
		at.Warn("%s is not a public address, so connections to it are refused; add %s to network.allow", address, alone)
	}
}
