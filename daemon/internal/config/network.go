package config

import (
	"net/netip"

	"github.com/sandboxd/sandboxd/daemon/internal/document"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

type network struct {
	Allow     []string          `yaml:"allow"`
	AllowOpen bool              `yaml:"allow_open"`
	Hosts     map[string]string `yaml:"hosts"`
	Rules     []hostRule        `yaml:"rules"`
	CAFile    string            `yaml:"ca_file"`
}

func resolveAllow(entries []string, at document.Place) (rules []policy.Rule) {
	for i, entry := range entries {
		rule, err := policy.ParseRule(entry)
		if err != nil {
			at.Item(i).Fail("%v", err)
		}
		rules = append(rules, rule)
	}
	return rules
}

func (n network) resolve(out *policy.Profile, at document.Place) {
	out.Allow, out.AllowOpen, out.Hosts = resolveAllow(n.Allow, at.At("allow")), n.AllowOpen, map[string]netip.Addr{}
	n.resolveRules(out, at)
	for host, answer := range n.Hosts {
		name, nameErr := policy.NormalizeHost(host)
		address, addressErr := netip.ParseAddr(answer)
		if nameErr != nil || addressErr != nil {
			at.At("hosts").At(host).Fail("expected a host name and one IP address")
		} else if _, twice := out.Hosts[name]; twice {
			at.At("hosts").At(host).Fail("this host is listed twice")
		} else {
			warnIfClosed(out, address.Unmap(), at.At("hosts").At(host))
		}
		out.Hosts[name] = address.Unmap()
	}
}
