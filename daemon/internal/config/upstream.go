package config

import (
	"cmp"
	"net/url"
	"strconv"

	"github.com/sandboxd/sandboxd/daemon/internal/document"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

type upstreamProxy struct {
	URL    string   `yaml:"url"`
	Direct []string `yaml:"direct"`
	ByName bool     `yaml:"by_name"`
}

func (u *upstreamProxy) resolve(at document.Place) *policy.Upstream {
	if u == nil {
		return nil
	}
	out := &policy.Upstream{Direct: resolveAllow(u.Direct, at.At("direct")), ByName: u.ByName}
	if out.URL, out.Proxy = parseProxy(u.URL); out.URL == nil {
		// Not quoted, since it may hold a password.
		at.At("url").Fail("is not a URL such as http://proxy.example.com:3128")
	}
	return out
}

// parseProxy returns a nil URL for text that is not a proxy's.
func parseProxy(text string) (*url.URL, policy.Target) {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Path != "" && parsed.Path != "/" {
		return nil, policy.Target{}
	}
	usual := map[string]string{"http": "80", "https": "443"}[parsed.Scheme]
	port, portErr := strconv.ParseUint(cmp.Or(parsed.Port(), usual), 10, 16)
	proxy, err := policy.ParseTarget(parsed.Hostname(), uint16(port))
	if usual == "" || port == 0 || portErr != nil || err != nil {
		return nil, policy.Target{}
	}
	return parsed, proxy
}
