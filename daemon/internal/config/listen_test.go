package config

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
)

func TestAFaultInListenOrKeysIsNamedAndQuotesNoKey(t *testing.T) {
	hash := fmt.Sprintf("%x", sha256.Sum256([]byte("a")))
	notPEM := passwordFile(t, "hunter2")
	for text, want := range map[string]string{
		`listen: {address: "0.0.0.0:7443"}`:                            "needs listen.tls",
		`listen: {address: "[::]:7443"}`:                               "needs listen.tls",
		`listen: {address: "localhost:7443"}`:                          "an IP address and a port",
		`listen: {address: 7443}`:                                      "an IP address and a port",
		`listen: {domain: "*.example.com"}`:                            "no scheme, star or port",
		`listen: {domain: 10.0.0.1}`:                                   "must be a domain",
		`listen: {proxy_port: 70000}`:                                  "65535",
		"listen:\n  tls:\n":                                            "cert_file",
		`listen: {plaintext: true, tls: {}}`:                           "cannot go with tls",
		`keys: {web: {sha256: sbxd_hunter2}}`:                          "not the key itself",
		`keys: {web: hunter2}`:                                         "key: value",
		`keys: {web: }`:                                                "64 hex digits",
		`keys: {"a/hunter2": {sha256: "00"}}`:                          "a key's name",
		fmt.Sprintf(`keys: {web: {sha256: "%x"}}`, sha256.Sum256(nil)): "empty key",
		fmt.Sprintf(`keys: {a: {sha256: %s}, b: {sha256: %s}}`, hash, strings.ToUpper(hash)): "two users",
		fmt.Sprintf(`listen: {tls: {cert_file: %s, key_file: %[1]s}}`, notPEM):               "as PEM",
	} {
		_, err := Parse(text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s\ngives %v, want %q and no secret", text, err, want)
		}
	}
}

func TestANewKeysLinesAdmitItAlone(t *testing.T) {
	text, lines, err := NewKey("null", "sbxd_", true)
	if err != nil {
		t.Fatal(err)
	}
	loaded := mustLoad(t, lines+`listen: {address: "0.0.0.0:7443", plaintext: true}`+"\nprofiles: {a: {keys: [gone]}}")
	key, found := loaded.Keys.Find(text)
	_, foundOther := loaded.Keys.Find(text + "0")
	if !found || foundOther || key.Name != "null" || !key.Admin || strings.Contains(lines, text) {
		t.Errorf("the key is %+v, from:\n%s", key, lines)
	}
	if len(loaded.Warnings) != 1 || !loaded.Profiles["a"].Restricted {
		t.Errorf("a profile for a key that has gone is open, or the warnings are %q", loaded.Warnings)
	}
}
