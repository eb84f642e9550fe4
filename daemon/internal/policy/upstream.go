package policy

import (
	"net/netip"
	"net/url"
)

// Upstream is an HTTP proxy through which the host reaches the outside. Nil is none.
type Upstream struct {
	// URL may hold a password.
	URL *url.URL
	// Proxy is the URL's host and port.
	Proxy Target
	// Direct lists what is reached without it.
	Direct []Rule
	// ByName gives it names to resolve, and not the addresses that were judged.
	ByName bool
}

// Carries says whether a connection to target at address goes through the proxy. The address may be unknown.
func (u *Upstream) Carries(target Target, address netip.Addr) bool {
	return u != nil && !anyNames(u.Direct, target) && !anyNames(u.Direct, Target{Address: address, Port: target.Port})
}
