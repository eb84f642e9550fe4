package config

import (
	"net/netip"

	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

type network struct {
	Allow     []string          `yaml:"allow"`
	AllowOpen bool              `yaml:"allow_open"`
	Hosts     map[string]string `yaml:"hosts"`
	Rules     []hostRule        `yaml:"rules"`
	CAFile    string            `yaml:"ca_file"`
}

func resolveAllow(entries []string, at place) (rules []policy.Rule) {
	for i, entry := range entries {
		rule, err := policy.ParseRule(entry)
		if err != nil {
			at.item(i).fail("%v", err)
		}
		rules = append(rules, rule)
	}
	return rules
}

func (n network) resolve(out *policy.Profile, at place) {
	out.Allow, out.AllowOpen, out.Hosts = resolveAllow(n.Allow, at.at("allow")), n.AllowOpen, map[string]netip.Addr{}
	n.resolveRules(out, at)
	for host, answer := range n.Hosts {
		name, nameErr := policy.NormalizeHost(host)
		address, addressErr := netip.ParseAddr(answer)
		if nameErr != nil || addressErr != nil {
			at.at("hosts").at(host).fail("expected a host name and one IP address")
		} else if _, twice := out.Hosts[name]; twice {
			at.at("hosts").at(host).fail("this host is listed twice")
		}
		out.Hosts[name] = address.Unmap()
	}
}
