package policy

import (
	"slices"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
)

// TrustVariables each name a file of roots: for OpenSSL and Go, curl, requests, pip, git and Node.
func TrustVariables() []string {
	return []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"}
}

// AptSuffix makes the name of a file beside the roots that tells apt of them, since it reads none of those variables.
const AptSuffix = ".apt.conf"

// TrustFile is where a sandbox of this profile keeps the roots that it trusts:
// in the writable place that is least in the way. It is "" if Landlock leaves none.
func (p *Profile) TrustFile() string {
	places := []string{"/dev/shm", "/tmp", containers.Home}
	for _, place := range p.Tmpfs {
		places = append(places, place.Path)
	}
	for _, place := range append(places, Workspace) {
		if p.Filesystem == nil || slices.ContainsFunc(p.Filesystem.ReadWrite, func(dir string) bool { return Within(dir, place) }) {
			return place + "/.sandboxd-roots.pem"
		}
	}
	return ""
}

// Inspects says whether a host with rules is within reach, so that the sandbox needs an authority.
func (r Reach) Inspects() bool {
	return r.Rules != nil && slices.ContainsFunc(r.Rules.List, func(rule HostRule) bool {
		return r.Mode == api.NetworkOpen || rule.Host.Meets(r.Allow)
	})
}
