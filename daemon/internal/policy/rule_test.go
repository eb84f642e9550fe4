package policy

import (
	"slices"
	"strings"
	"testing"
)

func rules(t *testing.T, texts ...string) (parsed []Rule) {
	t.Helper()
	for _, text := range texts {
		rule, err := ParseRule(text)
		if err != nil {
			t.Fatal(err)
		}
		parsed = append(parsed, rule)
	}
	return parsed
}

func target(t *testing.T, host string, port uint16) Target {
	t.Helper()
	parsed, err := ParseTarget(host, port)
	if err != nil {
		t.Fatalf("ParseTarget(%q) = %v", host, err)
	}
	return parsed
}

func TestNameHasOneSpelling(t *testing.T) {
	for name, want := range map[string]string{
		"Example.ORG": "example.org", "example.org.": "example.org", "ｅxample。org。": "example.org",
		"BÜCHER.test": "xn--bcher-kva.test", "bu\u0308cher.test": "xn--bcher-kva.test", "XN--BCHER-KVA.test": "xn--bcher-kva.test",
		"faß.test": "xn--fa-hia.test", "_srv.r3---sn.test": "_srv.r3---sn.test", "db": "db", "1.2.3.test": "1.2.3.test",
	} {
		if got, err := NormalizeHost(name); got != want || err != nil {
			t.Errorf("NormalizeHost(%q) = %q, %v, want %q", name, got, err, want)
		}
	}
}

func TestWhatIsNoNameIsRefused(t *testing.T) {
	for _, name := range []string{
		"", ".", "a..test", "a.test..", ".test", "a b.test", "a.test\n", "a.test\x00.org", "a.test/x", "me@a.test", "a.test:80", "*.test", "\xff.test",
		"127.1", "2130706433", "0x7f000001", "010.0.0.1", "10.0.0.1.", "10.0.0.256", "fe80::1%eth0",
		strings.Repeat("a", 64) + ".test", strings.Repeat("abc.", 64) + "test",
	} {
		if got, err := ParseTarget(name, 80); err == nil {
			t.Errorf("ParseTarget(%q) = %+v, want an error", name, got)
		}
	}
}

func TestRuleHasOneSpellingThatReadsBack(t *testing.T) {
	for text, want := range map[string]string{
		" API.Example.com.\r\n": "api.example.com", "*.Bücher.test:08443": "*.xn--bcher-kva.test:8443",
		"10.1.2.3/16:5432": "10.1.0.0/16:5432", "::ffff:10.0.0.1": "10.0.0.1",
		"[FD00:0::1]:22": "[fd00::1]:22", "fd00::1": "fd00::1", "fd00::1/8:22": "fd00::/8:22",
	} {
		if got := rules(t, text, want); got[0].String() != want || got[1].String() != want {
			t.Errorf("%q and %q are spelt %q, want the second", text, want, got)
		}
	}
}

func TestBadRuleIsRefusedWithTheSyntax(t *testing.T) {
	for _, text := range []string{
		"", "*", "*.", "a.*.test", "*a.test", "https://a.test", "a.test/path", "a.test:", "a.test:0", "a.test:65536", "a.test:80-90",
		"10.0.0.0/33", "10.0.0.0/8:", "::ffff:10.0.0.0/104", "10.0.0.256", "10.0.0", "10.0.*", "*.0.0.1", "a.test,b.test",
	} {
		if rule, err := ParseRule(text); err == nil || !strings.Contains(err.Error(), "write NAME") {
			t.Errorf("ParseRule(%q) = %q, %v, want an error that gives the syntax", text, rule, err)
		}
	}
}

func TestRuleMatchesOnlyItsHostsAndPorts(t *testing.T) {
	for _, c := range []struct {
		rule, host string
		port       uint16
		want       bool
	}{
		{"example.org", "EXAMPLE.org.", 80, true},
		{"example.org", "example.org", 443, true},
		{"example.org", "example.org", 8080, false},
		{"example.org", "www.example.org", 443, false},
		{"example.org", "example.org.evil.test", 443, false},
		{"example.org", "еxample.org", 443, false}, // a Cyrillic letter
		{"example.org:8443", "example.org", 443, false},
		{"bücher.test", "xn--bcher-kva.test", 443, true},
		{"*.example.org", "a.b.example.org", 443, true},
		{"*.example.org", "example.org", 443, false},
		{"*.example.org", "evilexample.org", 443, false},
		{"10.1.0.0/16", "10.1.2.3", 22, true},
		{"10.1.0.0/16", "::ffff:10.1.2.3", 22, true},
		{"10.1.0.0/16", "10.2.0.0", 22, false},
		{"10.1.0.0/16:5432", "10.1.2.3", 22, false},
		{"10.1.2.3", "10.1.2.3", 22, false},
		{"0.0.0.0/0", "example.org", 443, false},
	} {
		if got := (Reach{Allow: rules(t, c.rule)}).Allows(target(t, c.host, c.port)); got != c.want {
			t.Errorf("%s allows %s port %d = %v, want %v", c.rule, c.host, c.port, got, c.want)
		}
	}
}

func TestRequestMayOnlyNarrowTheProfilesRules(t *testing.T) {
	profile := rules(t, "*.example.org", "a.test:80", "a.test:443", "b.test:443", "10.1.0.0/16", "10.2.0.0/16:5432")
	inside := []string{"*.example.org", "*.a.example.org:443", "www.example.org", "a.test", "b.test:443", "10.1.2.0/24", "10.1.2.3", "10.2.0.1:5432"}
	outside := []string{"example.org", "*.org", "*.example.org:22", "*.a.test", "b.test", "10.0.0.0/8", "10.1.0.0/15", "10.2.0.0/16", "10.2.0.1", "::/0"}
	for _, text := range slices.Concat(inside, outside) {
		if got := rules(t, text)[0].within(profile); got != slices.Contains(inside, text) {
			t.Errorf("%s is within the profile = %v", text, got)
		}
	}
}
