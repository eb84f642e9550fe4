package config

import (
	"net/netip"

	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

type network struct {
	Allow     []string          `yaml:"allow"`
	AllowOpen bool              `yaml:"allow_open"`
	Hosts     map[string]string `yaml:"hosts"`
}

func (n network) resolve(out *policy.Profile, at place) {
	out.AllowOpen, out.Hosts = n.AllowOpen, map[string]netip.Addr{}
	for i, entry := range n.Allow {
		rule, err := policy.ParseRule(entry)
		if err != nil {
			at.at("allow").item(i).fail("%v", err)
		}
		out.Allow = append(out.Allow, rule)
	}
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
