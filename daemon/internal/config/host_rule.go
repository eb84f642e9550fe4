package config

import (
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// maxRules bounds a profile's rules, and each rule's allow and deny.
const maxRules = 256

type hostRule struct {
	Name       string      `yaml:"name"`
	Host       string      `yaml:"host"`
	Access     api.Access  `yaml:"access"`
	Allow      []requests  `yaml:"allow"`
	Deny       []requests  `yaml:"deny"`
	Credential *credential `yaml:"credential"`
}

type requests struct {
	Methods []string `yaml:"methods"`
	Path    string   `yaml:"path"`
}

func (n network) resolveRules(out *policy.Profile, at place) {
	if len(n.Rules) == 0 {
		if n.CAFile != "" {
			at.at("ca_file").fail("is only for the hosts under rules, and there are none")
		}
		return
	} else if len(n.Rules) > maxRules {
		at.at("rules").fail("there may be at most %d", maxRules)
		return
	}
	out.Rules = &policy.HostRules{}
	for i, written := range n.Rules {
		at := at.at("rules").item(i)
		rule := written.resolve(at)
		switch {
		case slices.ContainsFunc(out.Rules.List, func(other policy.HostRule) bool { return other.Host.String() == rule.Host.String() }):
			at.at("host").fail("this host has a rule already; make the two one")
		case !out.AllowOpen && !rule.Host.Meets(out.Allow):
			// Were it a slip, the host that was meant would have no rule.
			at.at("host").fail("network.allow does not list this host; a rule only narrows what that allows")
		case rule.Credential != nil && !out.Restricted:
			at.at("credential").fail("a profile with a credential must list its users or groups")
		}
		out.Rules.List = append(out.Rules.List, rule)
	}
	if n.CAFile != "" {
		out.Rules.Roots, out.Rules.RootsDigest = readRoots(at.at("ca_file"), n.CAFile)
	}
}

func (r hostRule) resolve(at place) policy.HostRule {
	host, err := policy.ParseRuledHost(r.Host)
	if err != nil {
		at.at("host").fail("%v", err)
	} else if r.Credential != nil && host.Name() == "" {
		at.at("host").fail("a credential is for one host, not for a wildcard")
	}
	if r.Name != "" && !policy.ValidName(r.Name) {
		at.at("name").fail("a rule's name is %s", policy.NameRule)
	}
	if _, known := policy.AccessMethods(r.Access); !known && (r.Access != "" || len(r.Allow) == 0) {
		at.at("access").fail("must be read-only, read-write or full, unless allow lists the requests")
	}
	return policy.HostRule{
		Name: cmp.Or(r.Name, host.String()), Host: host, Access: r.Access, Credential: r.Credential.resolve(at.at("credential")),
		Allow: resolveRequests(r.Allow, at.at("allow")), Deny: resolveRequests(r.Deny, at.at("deny")),
	}
}

func resolveRequests(list []requests, at place) (resolved []policy.Requests) {
	if len(list) > maxRules {
		at.fail("there may be at most %d", maxRules)
		return nil
	}
	for i, written := range list {
		one, err := policy.NewRequests(written.Methods, written.Path)
		if err != nil {
			at.item(i).fail("%v", err)
		} else if len(written.Methods) == 0 && (written.Methods != nil || written.Path == "") {
			at.item(i).fail("needs some methods, a path, or both")
		}
		resolved = append(resolved, one)
	}
	return resolved
}

// readRoots returns the system's roots with a file's added, and the digest of those.
func readRoots(at place, path string) (*x509.CertPool, string) {
	text, err := readNamed(path, maxFileBytes)
	if err != nil {
		at.fail("%v", err)
		return nil, ""
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM([]byte(text)) {
		at.fail("the file holds no certificate in PEM form")
	}
	return roots, fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(strings.Join(strings.Fields(text), ""))))
}
