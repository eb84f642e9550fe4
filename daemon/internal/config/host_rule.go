package config

import (
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/document"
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

func (n network) resolveRules(out *policy.Profile, at document.Place) {
	if len(n.Rules) == 0 {
		if n.CAFile != "" {
			at.At("ca_file").Fail("is only for the hosts under rules, and there are none")
		}
		return
	} else if len(n.Rules) > maxRules {
		at.At("rules").Fail("there may be at most %d", maxRules)
		return
	}
	out.Rules = &policy.HostRules{}
	for i, written := range n.Rules {
		at := at.At("rules").Item(i)
		rule := written.resolve(at)
		switch {
		case slices.ContainsFunc(out.Rules.List, func(other policy.HostRule) bool { return other.Host.String() == rule.Host.String() }):
			at.At("host").Fail("this host has a rule already; make the two one")
		case !out.AllowOpen && !rule.Host.Meets(out.Allow):
			// Were it a slip, the host that was meant would have no rule.
			at.At("host").Fail("network.allow does not list this host; a rule only narrows what that allows")
		case rule.Credential != nil && !out.Restricted:
			at.At("credential").Fail("a profile with a credential must list its users or groups, or its keys")
		}
		out.Rules.List = append(out.Rules.List, rule)
	}
	if n.CAFile != "" {
		out.Rules.Roots, out.Rules.RootsDigest = readRoots(at.At("ca_file"), n.CAFile)
	}
}

func (r hostRule) resolve(at document.Place) policy.HostRule {
	host, err := policy.ParseRuledHost(r.Host)
	if err != nil {
		at.At("host").Fail("%v", err)
	} else if r.Credential != nil && host.Name() == "" {
		at.At("host").Fail("a credential is for one host, not for a wildcard")
	}
	if r.Name != "" && !policy.ValidName(r.Name) {
		at.At("name").Fail("a rule's name is %s", policy.NameRule)
	}
	if _, known := policy.AccessMethods(r.Access); !known && (r.Access != "" || len(r.Allow) == 0) {
		at.At("access").Fail("must be read-only, read-write or full, unless allow lists the requests")
	}
	return policy.HostRule{
		Name: cmp.Or(r.Name, host.String()), Host: host, Access: r.Access, Credential: r.Credential.resolve(at.At("credential")),
		Allow: resolveRequests(r.Allow, at.At("allow")), Deny: resolveRequests(r.Deny, at.At("deny")),
	}
}

func resolveRequests(list []requests, at document.Place) (resolved []policy.Requests) {
	if len(list) > maxRules {
		at.Fail("there may be at most %d", maxRules)
		return nil
	}
	for i, written := range list {
		one, err := policy.NewRequests(written.Methods, written.Path)
		if err != nil {
			at.Item(i).Fail("%v", err)
		} else if len(written.Methods) == 0 && (written.Methods != nil || written.Path == "") {
			at.Item(i).Fail("needs some methods, a path, or both")
		}
		resolved = append(resolved, one)
	}
	return resolved
}

// readRoots returns the system's roots with a file's added, and the digest of those.
func readRoots(at document.Place, path string) (*x509.CertPool, string) {
	text, err := readNamed(path, document.MaxFileBytes)
	if err != nil {
		at.Fail("%v", err)
		return nil, ""
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM([]byte(text)) {
		at.Fail("the file holds no certificate in PEM form")
	}
	return roots, fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(strings.Join(strings.Fields(text), ""))))
}
