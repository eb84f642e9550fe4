package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

func saved(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "saved")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func withRules(rules string) string {
	return `profiles: {default: {users: [0], network: {allow: [a.test, "*.b.test"], rules: [` + rules + `]}}}`
}

func withKey(t *testing.T, content string) string {
	return fmt.Sprintf("{host: a.test, access: full, credential: {header: x-key, file: %q}}", saved(t, content))
}

func TestAKeyIsReadAsPeopleSaveIt(t *testing.T) {
	for _, content := range []string{"k1", "k1\n", "k1\r\n", "\ufeffk1 \r\n\r\n", "\xff\xfek\x001\x00\r\x00\n\x00"} {
		credential := mustLoad(t, withRules(withKey(t, content))).Profiles["default"].Rules.List[0].Credential
		if credential.Key() != "k1" || strings.Contains(fmt.Sprintf("%+v", *credential), "k1") {
			t.Errorf("%q was read as %q, and prints as %+v", content, credential.Key(), *credential)
		}
	}
}

func TestABadRuleIsNamedAndNoKeyIsQuoted(t *testing.T) {
	t.Setenv("CREDENTIALS_DIRECTORY", "")
	credential := func(keys string) string { return withRules("{host: a.test, access: full, credential: {" + keys + "}}") }
	for text, want := range map[string]string{
		withRules(withKey(t, "hush\nhush")):                                                                              "one line",
		withRules(withKey(t, "\n")):                                                                                      "empty",
		withRules(withKey(t, strings.Repeat("hush", 5000))):                                                              "limit of 16384",
		strings.Replace(withRules(withKey(t, "hush")), "users: [0], ", "", 1):                                            "must list its users or groups",
		strings.Replace(withRules(withKey(t, "hush")), "host: a.test", `host: "*.b.test"`, 1):                            "not for a wildcard",
		credential("header: A, file: hush"):                                                                              "absolute path",
		credential("header: A, file: /no/hush"):                                                                          "no such file",
		credential("header: A, file: /"):                                                                                 "not a regular file",
		credential("header: A, systemd: hush"):                                                                           "$CREDENTIALS_DIRECTORY is not set",
		credential(`header: "A: hush"`):                                                                                  "must name a header",
		credential("header: A"):                                                                                          "exactly one of file and systemd",
		withRules("{host: a.tset, access: full}"):                                                                        "network.allow does not list",
		withRules(`{host: "a.test:8443", access: full}`):                                                                 "network.allow does not list",
		withRules("{host: 10.0.0.1, access: full}"):                                                                      "give an address a name",
		withRules("{host: a.test}"):                                                                                      "must be read-only",
		withRules("{host: a.test, access: full}, {host: A.test, access: full}"):                                          "has a rule already",
		withRules("{host: a.test, allow: [{}]}"):                                                                         "needs some methods",
		withRules("{host: a.test, allow: [{methods: [], path: /a}]}"):                                                    "needs some methods",
		withRules("{host: a.test, access: full, deny: [{path: admin}]}"):                                                 "must start with /",
		withRules("{host: a.test, access: full, deny: [{path: /a%20b}]}"):                                                "without % escapes",
		withRules(`{host: a.test, access: full, deny: [{path: "/a?b=c"}]}`):                                              "no query",
		strings.Replace(withRules("{host: a.test, access: full}"), "users: [0]", "filesystem: {read_only: [/usr]}", 1):   "need a writable place",
		strings.Replace(withRules("{host: a.test, access: full}"), "rules:", "ca_file: "+saved(t, "hush")+", rules:", 1): "no certificate",
		`upstream_proxy: {url: "socks5://a:hush@proxy.test:1080"}`:                                                       "is not a URL",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s\ngave %v, want %q", text, err, want)
		}
	}
}

func TestTheHashFollowsTheRulesButNotTheirOrderOrTheKey(t *testing.T) {
	hash := func(rules string) string {
		plan, err := policy.NewPlan(mustLoad(t, withRules(rules)).Profiles, policy.User(0), api.Spec{Network: api.Network{Mode: api.NetworkAllowlist}})
		if err != nil {
			t.Fatal(err)
		}
		described := plan.Policy(containers.Image{})
		if rules == "" && described.Egress != nil {
			t.Errorf("a profile without rules has gained %+v", described.Egress)
		}
		return policy.Hash(described)
	}
	const other = "{host: x.b.test, allow: [{methods: [GET, PUT]}, {path: /a}]}"
	first := hash(withKey(t, "one") + "," + other)
	if first != hash("{host: X.b.test., allow: [{path: /a}, {methods: [put, get]}]},"+withKey(t, "two")) {
		t.Error("the hash depends on order, spelling or the key")
	}
	for _, rules := range []string{"", other, "{host: a.test, access: full}," + other, withKey(t, "one") + "," + strings.Replace(other, "/a", "/b", 1)} {
		if hash(rules) == first {
			t.Errorf("the hash is the same for [%s]", rules)
		}
	}
}
