package policy

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// Rule allows a name, the names under one, an address or a range, on some ports.
type Rule struct {
	name     string
	wildcard bool
	prefix   netip.Prefix
	ports    []uint16 // nil means any
	text     string
}

var (
	hostPattern = regexp.MustCompile(`^[a-z0-9_][a-z0-9_-]{0,62}(\.[a-z0-9_][a-z0-9_-]{0,62})*$`)
	// What ends in a number is a mistyped or disguised address, such as 10.0.0.256 or 127.1.
	numericEnd = regexp.MustCompile(`(^|\.)([0-9]+|0x[0-9a-f]*)$`)
	// Lenient about underscores and hyphens, which real hosts have. hostPattern has the last word.
	hostProfile = idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false))
)

// NormalizeHost gives a name its one spelling: lower case, IDNA's ASCII form, no final dot.
func NormalizeHost(name string) (string, error) {
	if len(name) <= 1024 && utf8.ValidString(name) {
		ascii, err := hostProfile.ToASCII(name)
		ascii = strings.TrimSuffix(ascii, ".")
		if err == nil && len(ascii) <= 253 && hostPattern.MatchString(ascii) && !numericEnd.MatchString(ascii) {
			return ascii, nil
		}
	}
	return "", errors.New("not a host name")
}

// ParseRule reads NAME, *.NAME, ADDRESS or CIDR, each with an optional :PORT.
func ParseRule(text string) (Rule, error) {
	rule, err := parseRule(strings.TrimSpace(text))
	if err != nil {
		return Rule{}, fmt.Errorf("%.300q is %w; write NAME, *.NAME, ADDRESS or CIDR, with an optional :PORT and no scheme or path", text, err)
	}
	return rule, nil
}

func parseRule(text string) (rule Rule, err error) {
	host, port, hasPort := text, "", false
	if address, rest, isRange := strings.Cut(text, "/"); isRange {
		rest, port, hasPort = strings.Cut(rest, ":")
		if rule.prefix, err = netip.ParsePrefix(address + "/" + rest); err != nil || rule.prefix.Addr().Is4In6() {
			return rule, errors.New("not a CIDR")
		}
		rule.prefix = rule.prefix.Masked()
		host = rule.prefix.String()
	} else {
		if h, p, err := net.SplitHostPort(text); err == nil {
			host, port, hasPort = h, p, true
		}
		rule.ports = []uint16{80, 443}
		if address, err := netip.ParseAddr(host); err == nil && address.Zone() == "" {
			address = address.Unmap()
			rule.prefix, host = netip.PrefixFrom(address, address.BitLen()), address.String()
			if address.Is6() && hasPort {
				host = "[" + host + "]"
			}
		} else {
			host, rule.wildcard = strings.CutPrefix(host, "*.")
			if rule.name, err = NormalizeHost(host); err != nil {
				return rule, err
			}
			if host = rule.name; rule.wildcard {
				host = "*." + host
			}
		}
	}
	rule.text = host
	if hasPort {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return rule, errors.New("not on a port from 1 to 65535")
		}
		rule.ports, rule.text = []uint16{uint16(number)}, fmt.Sprintf("%s:%d", host, number)
	}
	return rule, nil
}

// String returns the rule's one spelling.
func (r Rule) String() string { return r.text }

// impliedPorts says, for an error message, what a rule with no port asks for.
func (r Rule) impliedPorts() string {
	switch len(r.ports) {
	case 0:
		return " on every port"
	case 1:
		return ""
	}
	return " on both port 80 and port 443"
}

func (r Rule) hasPort(port uint16) bool { return r.ports == nil || slices.Contains(r.ports, port) }

// hasName takes a normalised name. A wildcard matches at any depth, but not the bare name.
func (r Rule) hasName(name string) bool {
	if r.wildcard {
		return strings.HasSuffix(name, "."+r.name)
	}
	return r.name != "" && name == r.name
}

// hasHostsOf says whether r names every host that other does, ports aside.
func (r Rule) hasHostsOf(other Rule) bool {
	if other.prefix.IsValid() {
		return r.prefix.Contains(other.prefix.Addr()) && r.prefix.Bits() <= other.prefix.Bits()
	}
	if other.wildcard {
		return r.wildcard && (r.name == other.name || r.hasName(other.name))
	}
	return r.hasName(other.name)
}

// within says whether rules, together, allow all that r does.
func (r Rule) within(rules []Rule) bool {
	missing := slices.Clone(r.ports)
	for _, wider := range rules {
		if !wider.hasHostsOf(r) {
			continue
		}
		missing = slices.DeleteFunc(missing, wider.hasPort)
		if wider.ports == nil || r.ports != nil && len(missing) == 0 {
			return true
		}
	}
	return false
}

func ruleTexts(rules []Rule) []string {
	texts := make([]string, len(rules))
	for i, rule := range rules {
		texts[i] = rule.text
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}
