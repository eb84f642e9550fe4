package e2b

import (
	"encoding/json"
	"slices"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const (
	allTraffic = "0.0.0.0/0"
	maxRules   = 1024
)

type networkRequest struct {
	AllowOut           []string        `json:"allowOut"`
	DenyOut            []string        `json:"denyOut"`
	AllowInternet      *bool           `json:"allow_internet_access"`
	AllowPublicTraffic *bool           `json:"allowPublicTraffic"`
	Rules              json.RawMessage `json:"rules"`
	EgressProxy        json.RawMessage `json:"egressProxy"`
	DNSServers         json.RawMessage `json:"dnsServers"`
	HTTPSPorts         json.RawMessage `json:"httpsPorts"`
	MaskRequestHost    json.RawMessage `json:"maskRequestHost"`
}

// egress is what a caller has asked of the network. The zero egress takes all that the profile gives.
type egress struct {
	// Narrowed keeps the sandbox to Allow.
	Narrowed bool     `json:"narrowed"`
	Allow    []string `json:"allow"`
}

func isAll(rule string) bool { return rule == allTraffic || rule == "::/0" }

// egress refuses a rule that would not be enforced. To ask for the internet is no such rule, since older SDKs do so unprompted.
func (r networkRequest) egress(allowInternet *bool) (egress, error) {
	switch {
	case asks(r.Rules):
		return egress{}, unsupported("network.rules: not supported; ask an admin to add the header to the profile's network.rules")
	case asks(r.EgressProxy):
		return egress{}, unsupported("network.egressProxy: not supported; an admin can set upstream_proxy")
	case asks(r.DNSServers):
		return egress{}, unsupported("network.dnsServers: not supported; an admin can set the profile's network.hosts")
	case asks(r.HTTPSPorts) || asks(r.MaskRequestHost):
		return egress{}, unsupported("network.httpsPorts and network.maskRequestHost: not supported; serve plain HTTP for any Host")
	case slices.ContainsFunc(r.DenyOut, func(rule string) bool { return !isAll(rule) }):
		return egress{}, unsupported("network.denyOut: only %s is supported; deny that, and list what is wanted in allowOut", allTraffic)
	case len(r.AllowOut) > maxRules:
		return egress{}, invalid("network.allowOut: there may be at most %d", maxRules)
	case slices.Contains(r.AllowOut, allTraffic):
		return egress{}, nil
	}
	return egress{Narrowed: len(r.AllowOut)+len(r.DenyOut) > 0 || isFalse(allowInternet), Allow: r.AllowOut}, nil
}

func (e egress) network(profile *policy.Profile) api.Network {
	switch {
	case e.Narrowed && len(e.Allow) > 0:
		return api.Network{Mode: api.NetworkAllowlist, Allow: e.Allow}
	case e.Narrowed:
	case profile.AllowOpen:
		return api.Network{Mode: api.NetworkOpen, Allow: profile.Describe().Allow}
	case len(profile.Allow) > 0:
		return api.Network{Mode: api.NetworkAllowlist}
	}
	return api.Network{Mode: api.NetworkNone}
}

func updateNetwork(c *call, found live) error {
	var request networkRequest
	if err := c.decode(&request); err != nil {
		return err
	}
	if public := request.AllowPublicTraffic; public != nil && *public == found.known().Private {
		return unsupported("allowPublicTraffic: cannot be changed; set it when you create the sandbox")
	}
	asked, err := request.egress(request.AllowInternet)
	if err != nil {
		return err
	}
	profile, err := c.profileOf(found.known().Base)
	if err != nil {
		return err
	}
	if _, err := found.sandbox.Patch(c.Context(), api.Patch{Network: new(asked.network(profile))}); err != nil {
		return err
	}
	found.change(func() {
		found.facts.Egress = asked
		if !found.detached {
			found.memory.Overdraw(guestBytes + fair.SizeOf(asked))
		}
	})
	return c.done(nil)
}

type networkInfo struct {
	AllowOut           []string `json:"allowOut,omitempty"`
	DenyOut            []string `json:"denyOut,omitempty"`
	AllowPublicTraffic bool     `json:"allowPublicTraffic"`
}

// describeNetwork gives what is in force, which may be less than was asked for.
func describeNetwork(network api.Network, private bool) networkInfo {
	if network.Mode == api.NetworkOpen {
		return networkInfo{AllowPublicTraffic: !private}
	}
	return networkInfo{AllowOut: network.Allow, DenyOut: []string{allTraffic}, AllowPublicTraffic: !private}
}
