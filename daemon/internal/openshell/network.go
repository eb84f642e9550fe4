package openshell

import (
	"cmp"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/document"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// hostRule and requests are what a profile's network.rules will say.
type hostRule struct {
	Name, Host  string
	Access      api.Access
	Allow, Deny []requests
}

type requests struct {
	Methods []string
	Path    string
}

type endpoint struct {
	Host         string     `yaml:"host"`
	Port         int        `yaml:"port"`
	Ports        []int      `yaml:"ports"`
	Path         string     `yaml:"path"`
	Protocol     string     `yaml:"protocol"`
	Enforcement  string     `yaml:"enforcement"`
	Access       api.Access `yaml:"access"`
	TLS          string     `yaml:"tls"`
	EncodedSlash bool       `yaml:"allow_encoded_slash"`
	AllowedIPs   []string   `yaml:"allowed_ips"`
	// The keys of a rule depend on the protocol.
	Rules []struct {
		Allow unread `yaml:"allow"`
	} `yaml:"rules"`
	DenyRules []unread `yaml:"deny_rules"`
}

// FillFrom passes over the foreign keys, which importer.endpoint looks for.
func (e *endpoint) FillFrom(at document.Place) {
	at.FillExcept(e, foreignKeys())
}

func (e endpoint) ruled() bool {
	return e.Protocol == "rest" || e.Access != "" || len(e.Rules)+len(e.DenyRules) > 0
}

func (im *importer) network(written openShell, at document.Place) {
	// Those with rules first, so that a tunnel can be held against them.
	for _, ruled := range []bool{true, false} {
		for _, key := range slices.Sorted(maps.Keys(written.Network)) {
			entry := written.Network[key]
			// Even an empty list: there, it lets no program through.
			if entry.Binaries.Written() && ruled {
				im.refuse(at.At(key).At("binaries"), "binaries")
			}
			for i, one := range entry.Endpoints {
				if one.ruled() == ruled {
					im.endpoint(one, cmp.Or(entry.Name, key), at.At(key).At("endpoints").Item(i))
				}
			}
		}
	}
	slices.Sort(im.allow)
	if len(im.allow) == 0 {
		return
	}
	im.printf("network:")
	im.printf("  allow: [%s]", flow(slices.Compact(im.allow)...))
	if len(im.rules) > 0 {
		im.printf("  rules:")
	}
	for _, host := range slices.Sorted(maps.Keys(im.rules)) {
		im.printRule(im.rules[host])
	}
}

func (im *importer) printRule(rule *hostRule) {
	im.printf("    - host: %s", flow(rule.Host))
	if policy.ValidName(rule.Name) {
		im.printf("      name: %s", flow(rule.Name))
	} else {
		im.printf("      # Named after its host, since %+.200q cannot be a rule's name.", rule.Name)
	}
	if rule.Access != "" {
		im.printf("      access: %s", rule.Access)
	}
	printList := func(key string, list []requests) {
		if len(list) > 0 {
			im.printf("      %s:", key)
		}
		for _, one := range list {
			im.printf("        - {methods: [%s], path: %s}", flow(one.Methods...), flow(one.Path))
		}
	}
	printList("allow", rule.Allow)
	printList("deny", rule.Deny)
}

func (im *importer) endpoint(e endpoint, name string, at document.Place) {
	if !slices.Contains([]string{"", "tcp", "rest"}, e.Protocol) {
		im.refuse(at.At("protocol"), "protocol")
		return
	}
	for _, key := range foreignKeys() {
		if (unread{at.At(key)}).set() {
			im.refuse(at.At(key), key)
		}
	}
	if len(e.AllowedIPs) > 0 {
		im.refuse(at.At("allowed_ips"), "allowed_ips")
		if e.Host == "" {
			return
		}
	}
	var rule hostRule
	if e.ruled() {
		rule = im.requestRules(e, at)
	} else if e.Path != "" {
		im.refuse(at.At("path"), "path")
	}
	for _, host := range im.places(e, at) {
		if e.ruled() {
			im.merge(hostRule{Name: name, Host: host.String()}, rule)
		} else if im.overlaps(host) {
			im.refuse(at.At("host"), "overlap")
			continue
		}
		im.allow = append(im.allow, host.String())
	}
}

// overlaps says whether a host with rules lies within, or covers, a tunnel's.
func (im *importer) overlaps(tunnel policy.Rule) bool {
	for text := range im.rules {
		if ruled, _ := policy.ParseRule(text); ruled.SharesHosts(tunnel) {
			return true
		}
	}
	return false
}

// merge adds to what a host allows and denies, since several endpoints may name it.
func (im *importer) merge(first, more hostRule) {
	rule := cmp.Or(im.rules[first.Host], &first)
	order := []api.Access{"", api.AccessReadOnly, api.AccessReadWrite, api.AccessFull}
	rule.Access = order[max(slices.Index(order, rule.Access), slices.Index(order, more.Access))]
	rule.Allow = append(rule.Allow, more.Allow...)
	rule.Deny = append(rule.Deny, more.Deny...)
	im.rules[first.Host] = rule
}

// places returns an endpoint's host with each of its ports.
func (im *importer) places(e endpoint, at document.Place) (places []policy.Rule) {
	host := strings.TrimSpace(e.Host)
	rest, deep := strings.CutPrefix(host, "**.")
	if deep {
		host = "*." + rest
	}
	rest, wild := strings.CutPrefix(host, "*.")
	address, notAddress := netip.ParseAddr(host)
	switch {
	case host == "" || host == "*" || host == "**" || wild && !strings.Contains(strings.TrimSuffix(rest, "."), "."):
		at.At("host").Fail("must name a host, and a wildcard needs at least two labels after it")
		return nil
	case notAddress == nil && !address.IsGlobalUnicast():
		at.At("host").Fail("may not be a loopback, link-local or unspecified address")
		return nil
	case strings.Contains(rest, "*") || notAddress == nil && e.ruled():
		im.refuse(at.At("host"), "host")
		return nil
	case wild && !deep:
		im.refuse(at.At("host"), "wildcard")
	}
	ports := e.Ports
	if len(ports) == 0 {
		ports = []int{e.Port}
	}
	for _, port := range ports {
		place, err := policy.ParseRule(net.JoinHostPort(host, strconv.Itoa(port)))
		if port < 1 || port > 65535 {
			at.At("port").Fail("an endpoint needs port or ports, each from 1 to 65535")
		} else if err != nil || strings.Contains(host, "/") {
			at.At("host").Fail("%.300q is not a host name or an address", host)
		} else {
			places = append(places, place)
		}
	}
	return places
}

func (im *importer) requestRules(e endpoint, at document.Place) (rule hostRule) {
	if e.Enforcement == "" || e.Enforcement == "audit" {
		im.refuse(at.At("enforcement"), "enforcement")
	} else if e.Enforcement != "enforce" {
		at.At("enforcement").Fail("must be enforce or audit")
	}
	if e.TLS != "" && e.TLS != "terminate" {
		im.refuse(at.At("tls"), "tls")
	}
	methods, known := policy.AccessMethods(e.Access)
	switch {
	case (e.Access == "") == (len(e.Rules) == 0):
		at.At("access").Fail("an endpoint with request rules needs exactly one of access and rules")
	case e.Access != "" && !known:
		at.At("access").Fail("must be read-only, read-write or full")
	case e.Path == "" || e.Path == "**" || e.Path == "/**":
		rule.Access = e.Access
	case known:
		rule.Allow = []requests{checkedRequests(at.At("path"), methods, e.Path)}
	default:
		im.refuse(at.At("path"), "path")
	}
	for i, entry := range e.Rules {
		if !entry.Allow.Written() {
			at.At("rules").Item(i).Fail("each entry needs allow")
			continue
		}
		rule.Allow = append(rule.Allow, im.matcher(entry.Allow))
	}
	for _, entry := range e.DenyRules {
		rule.Deny = append(rule.Deny, im.matcher(entry))
	}
	if e.EncodedSlash && len(rule.Allow)+len(rule.Deny) > 0 {
		im.refuse(at.At("allow_encoded_slash"), "allow_encoded_slash")
	}
	return rule
}

func (im *importer) matcher(entry unread) requests {
	var written struct {
		Method string `yaml:"method"`
		Path   string `yaml:"path"`
		Query  unread `yaml:"query"`
	}
	if !entry.Written() { // a broken alias, which has been reported
		return requests{}
	}
	entry.Fill(&written)
	if written.Method == "" || written.Path == "" {
		entry.Fail("needs a method and a path")
		return requests{}
	}
	if written.Query.set() {
		im.refuse(written.Query.Place, "query")
	}
	methods := []string{written.Method}
	if strings.EqualFold(written.Method, "GET") { // there it matches HEAD too, to allow and to deny
		methods = append(methods, "HEAD")
	}
	return checkedRequests(entry.Place, methods, written.Path)
}

func checkedRequests(at document.Place, methods []string, glob string) requests {
	if strings.HasPrefix(glob, "**") {
		glob = "/" + glob
	}
	if len(methods) == 0 {
		methods = []string{"*"}
	}
	if _, err := policy.NewRequests(methods, glob); err != nil {
		at.Fail("%v", err)
	}
	return requests{Methods: methods, Path: glob}
}
