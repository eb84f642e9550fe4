package policy

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/api"
)

// HostRules are a profile's rules on HTTP requests. Nil has none. They are never
// changed, so two pointers that are equal stand for the same rules and keys.
type HostRules struct {
	List []HostRule
	// Roots verify the hosts. Nil means the system's. RootsDigest names what the profile added.
	Roots       *x509.CertPool
	RootsDigest string
}

// HostRule says which requests a host may be sent.
type HostRule struct {
	Name        string
	Host        Rule
	Access      api.Access
	Allow, Deny []Requests
	Credential  *Credential
}

// Credential is a header that the daemon adds.
type Credential struct {
	Header, Prefix string
	// Key is a function so that no encoder or format verb can show it.
	Key func() string
}

// Requests matches some methods and paths.
type Requests struct {
	api.Requests
	exact, loose *regexp.Regexp // nil for every path
}

var methodPattern = regexp.MustCompile(`^[A-Z][A-Z_-]{0,31}$`)

// NewRequests takes methods in any case. No method, *, no glob and /** each match all.
func NewRequests(methods []string, glob string) (requests Requests, err error) {
	for _, method := range methods {
		if method = strings.ToUpper(method); method != "*" && !methodPattern.MatchString(method) {
			return requests, fmt.Errorf("%.64q is not a method, such as GET", method)
		}
		requests.Methods = append(requests.Methods, method)
	}
	slices.Sort(requests.Methods)
	if requests.Methods = slices.Compact(requests.Methods); slices.Contains(requests.Methods, "*") {
		requests.Methods = nil
	}
	if glob == "" || glob == "/**" {
		return requests, nil
	}
	if err := CheckGlob(glob); err != nil {
		return requests, fmt.Errorf("the path %.300q %w", glob, err)
	}
	requests.Path = glob
	if requests.exact, err = compileGlob(glob); err == nil {
		requests.loose, err = compileGlob(loosePath(glob))
	}
	return requests, err
}

// AccessMethods returns the methods of an access, which for full are nil.
func AccessMethods(access api.Access) (methods []string, known bool) {
	switch access {
	case api.AccessReadOnly:
		return []string{"GET", "HEAD", "OPTIONS"}, true
	case api.AccessReadWrite:
		return []string{"GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH"}, true
	}
	return nil, access == api.AccessFull
}

// ParseRuledHost reads NAME or *.NAME. With no :PORT it means every port.
func ParseRuledHost(text string) (Rule, error) {
	host, err := parseRule(strings.TrimSpace(text))
	if err != nil || host.name == "" {
		return Rule{}, errors.New("must be NAME or *.NAME, with an optional :PORT and no scheme or path; give an address a name in network.hosts")
	}
	if len(host.ports) > 1 {
		host.ports = nil
	}
	return host, nil
}

// Name returns the one name that the rule is for, or "".
func (r Rule) Name() string {
	if r.wildcard {
		return ""
	}
	return r.name
}

// SharesHosts says whether some host is in both rules, ports aside.
func (r Rule) SharesHosts(other Rule) bool { return r.hasHostsOf(other) || other.hasHostsOf(r) }

// Meets says whether one of rules has a host and a port in common with r.
func (r Rule) Meets(rules []Rule) bool {
	return slices.ContainsFunc(rules, func(other Rule) bool {
		return r.SharesHosts(other) && (r.ports == nil || slices.ContainsFunc(r.ports, other.hasPort))
	})
}

// For returns the rule that decides for a target, or nil if its host has none.
// The narrowest host wins, and then the rule with the port. If none of that
// host's rules has the port, the one returned refuses every request.
func (h *HostRules) For(target Target) (best *HostRule) {
	if h == nil {
		return nil
	}
	rank := func(rule *HostRule) int {
		if !rule.Host.hasPort(target.Port) {
			return 0
		}
		return 1 + len(rule.Host.ports)
	}
	for i := range h.List {
		if rule := &h.List[i]; rule.Host.hasName(target.Name) &&
			(best == nil || cmp.Or(len(rule.Host.name)-len(best.Host.name), rank(rule)-rank(best)) > 0) {
			best = rule
		}
	}
	return best
}

// Domains returns the names at or under which all ruled hosts lie.
func (h *HostRules) Domains() (domains []string) {
	for _, rule := range h.List {
		domains = append(domains, rule.Host.name)
	}
	slices.Sort(domains)
	return slices.Compact(domains)
}

// describe gives the same list for any order of rules.
func (h *HostRules) describe() (rules []api.HostRule) {
	sorted := func(list []Requests) (described []api.Requests) {
		for _, requests := range list {
			described = append(described, requests.Requests)
		}
		slices.SortFunc(described, func(a, b api.Requests) int {
			return cmp.Or(strings.Compare(a.Path, b.Path), slices.Compare(a.Methods, b.Methods))
		})
		return described
	}
	for _, rule := range h.List {
		described := api.HostRule{Name: rule.Name, Host: rule.Host.text, Access: rule.Access, Allow: sorted(rule.Allow), Deny: sorted(rule.Deny)}
		if rule.Credential != nil {
			described.CredentialHeader = rule.Credential.Header
		}
		rules = append(rules, described)
	}
	slices.SortFunc(rules, func(a, b api.HostRule) int { return strings.Compare(a.Host, b.Host) })
	return rules
}
