package policy

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/sandboxd/sandboxd/api"
)

// Reach is what one sandbox may connect to. The zero Reach allows nothing.
type Reach struct {
	Mode  api.NetworkMode
	Allow []Rule
	// Private holds the profile's address rules: only they open what is not public.
	Private []Rule
	// Inner are ranges that look public and are the cluster's.
	Inner []netip.Prefix
	Hosts map[string]netip.Addr
	// Rules are all of the profile's, since an address may lead to a host that Allow does not name.
	Rules    *HostRules
	Upstream *Upstream
}

// Reach checks a requested network against the profile.
func (p *Profile) Reach(asked api.Network) (Reach, error) {
	reach := Reach{Mode: cmp.Or(asked.Mode, api.NetworkNone)}
	switch {
	case reach.Mode == api.NetworkNone && len(asked.Allow) > 0:
		return Reach{}, api.Errorf(api.CodeInvalidRequest, `network.allow: needs "mode": "allowlist"`)
	case reach.Mode == api.NetworkNone:
		return reach, nil
	case reach.Mode != api.NetworkAllowlist && reach.Mode != api.NetworkOpen:
		return Reach{}, api.Errorf(api.CodeInvalidRequest, "network.mode: must be none, allowlist or open")
	case reach.Mode == api.NetworkOpen && !p.AllowOpen:
		return Reach{}, api.Errorf(api.CodeForbidden, "network.mode: the profile %q does not allow open; ask an admin to set its network.allow_open", p.Name)
	case len(p.Allow) == 0 && !p.AllowOpen:
		return Reach{}, api.Errorf(api.CodeForbidden, "network: the profile %q permits no network; use another, or ask an admin to list hosts in its network.allow", p.Name)
	case reach.Mode == api.NetworkAllowlist && asked.Allow == nil:
		reach.Allow = p.Allow
	}
	for _, text := range asked.Allow {
		rule, err := ParseRule(text)
		if err != nil {
			return Reach{}, api.Errorf(api.CodeInvalidRequest, "network.allow: %v", err)
		}
		// A profile that allows any public address allows a list of them too.
		openAnyway := p.AllowOpen && (rule.name != "" || Public(rule.prefix.Addr()) || rule.prefix.Bits() < narrowestBroadRange)
		if !openAnyway && !rule.within(p.Allow) {
			return Reach{}, api.Errorf(api.CodeForbidden,
				"network.allow: the profile %q does not allow %s%s; GET /v1/info lists what it does", p.Name, rule, rule.impliedPorts())
		}
		reach.Allow = append(reach.Allow, rule)
	}
	reach.Hosts, reach.Rules, reach.Upstream = p.Hosts, p.Rules, p.Upstream
	reach.Inner = p.Inner
	for _, rule := range p.Allow {
		if rule.prefix.Bits() >= narrowestBroadRange {
			reach.Private = append(reach.Private, rule)
		}
	}
	return reach, nil
}

// narrowestBroadRange is the width of fc00::/7. A wider CIDR, such as 0.0.0.0/0,
// is taken to mean the internet, and not the host and its neighbours as well.
const narrowestBroadRange = 7

func (r Reach) describe() *api.Egress {
	if len(r.Private)+len(r.Hosts) == 0 && r.Rules == nil {
		return nil
	}
	egress := &api.Egress{Private: ruleTexts(r.Private), Hosts: map[string]string{}}
	for name, address := range r.Hosts {
		egress.Hosts[name] = address.String()
	}
	if r.Rules != nil {
		egress.Rules, egress.Roots = r.Rules.describe(), r.Rules.RootsDigest
	}
	return egress
}

// Target is a host, as a normalised name or else an address, and a port.
type Target struct {
	Name    string
	Address netip.Addr
	Port    uint16
}

// ParseTarget normalises a host that a sandbox asked for.
func ParseTarget(host string, port uint16) (Target, error) {
	if address, err := netip.ParseAddr(host); err == nil && address.Zone() == "" {
		return Target{Address: address.Unmap(), Port: port}, nil
	}
	name, err := NormalizeHost(host)
	return Target{Name: name, Port: port}, err
}

// Lists says whether a rule names the target.
func (r Reach) Lists(target Target) bool { return anyNames(r.Allow, target) }

func anyNames(rules []Rule, target Target) bool {
	return slices.ContainsFunc(rules, func(rule Rule) bool {
		return rule.hasPort(target.Port) && (rule.hasName(target.Name) || rule.prefix.Contains(target.Address))
	})
}

// Allows says whether the target may be looked up and, if its address passes Admits, dialled.
func (r Reach) Allows(target Target) bool { return r.Mode == api.NetworkOpen || r.Lists(target) }

// Admits says whether target may be reached at address. own lists the host's addresses.
func (r Reach) Admits(target Target, address netip.Addr, own []netip.Addr) bool {
	address = address.Unmap()
	switch {
	case !r.Allows(target) || address.IsUnspecified():
		return false
	case Public(address) && !r.isNear(address, own) && !r.isNear(innerAddress(address), own):
		return true
	}
	at := Target{Address: address, Port: target.Port}
	return (r.Lists(target) || r.Lists(at)) && anyNames(r.Private, at)
}

func (r Reach) isNear(address netip.Addr, own []netip.Addr) bool {
	return slices.Contains(own, address) || slices.ContainsFunc(r.Inner, func(prefix netip.Prefix) bool { return prefix.Contains(address) })
}

// Ports lists the ports on which a name can be reached without the proxy.
func (r Reach) Ports(name string) []uint16 {
	var ports []uint16
	if r.Mode == api.NetworkOpen {
		ports = []uint16{80, 443}
	}
	for _, rule := range r.Allow {
		if rule.hasName(name) {
			ports = append(ports, rule.ports...)
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}
