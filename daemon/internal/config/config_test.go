package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/sandboxd/sandboxd/daemon/internal/document"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

func load(t *testing.T, text string) (*Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "my cönfig.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func mustLoad(t *testing.T, text string) *Config {
	t.Helper()
	config, err := load(t, text)
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	return config
}

const clean = `# A comment.
quotas: {memory: 512MiB}
profiles:
  default:
    limits:
      memory: 512MiB # another
    env:
      CITY: Zürich
      TEXT: |
        two
        lines
    ttl: 48h
`

func TestAFileAsPeopleSaveItReadsLikeACleanOne(t *testing.T) {
	want := mustLoad(t, clean)
	if p := want.Profiles["default"]; p.Limits.MemoryBytes != 512<<20 || p.Env["TEXT"] != "two\nlines\n" || p.TTL != 48*time.Hour {
		t.Fatalf("the clean file gave %+v", p)
	}
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	variants := map[string]string{
		"BOM": "\ufeff" + clean, "CRLF": crlf, "BOM and CRLF": "\ufeff" + crlf, "UTF-16": utf16, "no last newline": strings.TrimSpace(clean),
		"markers": "%YAML 1.2\n---\n" + clean + "...\n", "days": strings.ReplaceAll(clean, "48h", "2d"),
	}
	for _, size := range []string{"512m", "512M", "512MB", "512mb", "512Mi", "512 MiB", "512\u00a0MiB", `"512 MB"`, "0.5g", "536870912"} {
		variants[size] = strings.ReplaceAll(clean, "512MiB", size)
	}
	for name, text := range variants {
		if got, err := load(t, text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestEachFaultIsNamedWithItsLine(t *testing.T) {
	in := func(text string) string { return "profiles:\n  a:\n    " + strings.ReplaceAll(text, "\n", "\n    ") }
	for text, want := range map[string]string{
		"retension: 1h":               "line 1: retension: unknown key; the keys here are admin_group, ",
		in("runtime: /usr/bin/runsc"): "line 3: profiles.a.runtime: must be the name",
		in("runtime: runsc\nfilesystem: {read_only: [/usr]}"): "line 4: profiles.a.filesystem: gVisor has no Landlock",
		"retention: 60":                                    `line 1: retention: "60" is not a time`,
		"retention: 1h\nretention: 2h":                     `line 2: mapping key "retention" already defined`,
		"retention: 1h\n---\nretention: 2h":                "line 3: a second YAML document",
		"retention: *later\nadmin_group: &later 1":         "line 1: no anchor above",
		"quotas: &self {<<: *self}":                        "line 1: no anchor above",
		"retention: !env NAME":                             "line 1: tags are not supported",
		"just text":                                        "line 1: expected entries",
		"quotas:\n  sandboxes: 0":                          `line 2: quotas.sandboxes: "0" is not a whole number`,
		"quotas:\n  memory: 64":                            "line 2: quotas.memory: must be at least 32MiB",
		"quotas:\n  memory: 1,5GB":                         `line 2: quotas.memory: "1,5GB" is not a size`,
		"quotas:\n  memory: [1g]":                          "line 2: quotas.memory: takes one value",
		"quotas:\n  memory:":                               "line 2: quotas.memory: has no value",
		"quotas:\n\tmemory: 1g":                            "indent with spaces, not tabs",
		"quotas:\n\u00a0\u00a0memory: 1g":                  "no-break spaces",
		"quotas:\u00a0\n  memory: 1g":                      "no-break spaces",
		"quotas:\n  memory:\u00a01g":                       "no-break spaces",
		"retention:\u00a01h\n# a\n\nquotas:\n  memory: 1g": "with plain ones, as in line 1",
		"```yaml\nretention: 1h\n```":                      "line 1: '`' is a reserved character; remove the Markdown fence",
		"a: " + strings.Repeat("[", 100_000):               "line 1: nested more than 32 deep",
		strings.Repeat("- ", 100_000):                      "line 1: nested more than 32 deep",
		strings.Repeat("#", document.MaxFileBytes+1):       "larger than the limit",
		"profiles:\n  a b: {}":                             "line 2: profiles.a b: a profile's name is",
		in("env: {A: caf\xe9}"):                            "line 3: this is not UTF-8",
		in("env:\n  A: b\n  C=D: e"):                       "line 5: profiles.a.env: a name is empty, or holds =",
		in("pool: 1.5"):                                    `line 3: profiles.a.pool: "1.5" is not a whole number`,
		in("python: {imports: [pandas]}"):                  "line 3: profiles.a.python.warm: must be interpreter or kernel",
		in("python: {warm: kernel, imports: [a b]}"):       `line 3: profiles.a.python.imports: "a b" is not a module's name`,
		in("pool: 257"):                                    "line 3: profiles.a.pool: must be from 0 to 256",
		in("users: bob"):                                   "line 3: profiles.a.users: takes a list",
		in("images:\n- fine\n- Not Fine"):                  `line 5: profiles.a.images: "Not Fine" is not an image's name`,
		in("max_ttl: 1h\nttl: 2h"):                         "line 4: profiles.a.ttl: is above the profile's maximum",
		in("limits: {cpus: 0.01}"):                         "line 3: profiles.a.limits.cpus: must be at least 0.05",
		in("limits: {cpus: NaN}"):                          `line 3: profiles.a.limits.cpus: "NaN" is not a number`,
		in("tmpfs: {/proc/a: 1m}"):                         "line 3: profiles.a.tmpfs./proc/a: the sandbox has its own mounts",
		in("tmpfs:\n  /a: 1m\n  /a/: 2m"):                  "line 5: profiles.a.tmpfs./a/: this place is listed twice",
		in("network: {allow_open: yes}"):                   `line 3: profiles.a.network.allow_open: "yes" is not true or false`,
		in("network:\n  allow:\n  - a\n  - http://b/"):     `line 6: profiles.a.network.allow: "http://b/" is not`,
		in("network:\n  hosts: {a.test: nowhere}"):         "line 4: profiles.a.network.hosts.a.test: expected a host name",
		in("filesystem:"):                                  "line 3: profiles.a.filesystem: lists no path",
		in("filesystem: {read_only: [usr]}"):               `line 3: profiles.a.filesystem.read_only: "usr" is not an absolute path`,
	} {
		for _, text := range []string{text, strings.ReplaceAll(text, "\n", "\r\n")} {
			if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%.80q: error = %.300v, want %q", text, err, want)
			}
		}
	}
}

func TestAllFaultsAreNamedAtOnceInOrder(t *testing.T) {
	_, err := load(t, "# one\r\nretention: soon # two\r\nquotas:\r\n  memory: lots\r\n  sandboxs: 3\r\nprofiles:\r\n  a: {pool: 999}\r\n  b: {tmpfs: {/a: x}}\r\n")

	var lines []string
	for _, found := range regexp.MustCompile(`(?m)^.*cönfig.yaml: line (\d+): `).FindAllStringSubmatch(fmt.Sprint(err), -1) {
		lines = append(lines, found[1])
	}
	if !slices.Equal(lines, []string{"2", "4", "5", "7", "8"}) {
		t.Errorf("error = %v", err)
	}
}

func TestNoErrorQuotesASecret(t *testing.T) {
	for _, text := range []string{
		"snapshots: {redis: 'http://:S@host'}", "snapshots: {redis: 'redis://:S@host', redis_ttl: [}",
		"profiles: {a: {env: {A=S}}}", "profiles: {a: {env: [A=S]}}", "profiles: {a: {env: {A: [S]}}}", "profiles: {a: {env: {A: *S}}}",
		"profiles:\n  a:\n    env:\n      A: !S x", "profiles:\n  a:\n    env:\n      A=S", "profiles:\n  a:\n    env:\n      A: \"S",
	} {
		if _, err := Parse(strings.ReplaceAll(text, "S", "hunter2")); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: error = %v", text, err)
		}
	}
}

func TestValuesStayAsTheyWereTyped(t *testing.T) {
	p := mustLoad(t, "profiles: {2024: {users: [0755], env: {VERSION: 1.10, MODE: 0755, FLAG: True, EMPTY: '', 1: !!str 2}}}").Profiles["2024"]

	want := map[string]string{"VERSION": "1.10", "MODE": "0755", "FLAG": "True", "EMPTY": "", "1": "2"}
	if !reflect.DeepEqual(p.Env, want) || !slices.Equal(p.Users, []uint32{755}) {
		t.Errorf("env = %v and users = %v", p.Env, p.Users)
	}
}

func TestAProfileThatNamesNobodyIsClosedHoweverItIsWritten(t *testing.T) {
	config := mustLoad(t, `
profiles:
  blank: &blank
    pool: 1
    ttl: 5m
    users:
  alias: *blank
  merged:
    pool: 2
    <<: *blank
  empty: {groups: []}
  unknown: {users: [no-such-account]}
`)
	for name, p := range config.Profiles {
		if open := p.OpenTo(policy.User(0, 0).AsAdmin()); open != (name == "default") {
			t.Errorf("%s: open = %v", name, open)
		}
	}
	if merged := config.Profiles["merged"]; merged.Pool != 2 || merged.TTL != 5*time.Minute {
		t.Errorf("the merged profile = %+v", merged)
	}
	if len(config.Warnings) != 1 || !strings.HasPrefix(config.Warnings[0], `line 12: profiles.unknown.users: "no-such-account"`) {
		t.Errorf("warnings = %q", config.Warnings)
	}
}

func TestALimitThatIsLeftOutGivesWayToOneThatIsWritten(t *testing.T) {
	p := mustLoad(t, "profiles: {a: {limits: {memory: 16GiB}, max_limits: {cpus: 0.5}}}").Profiles["a"]

	if p.MaxLimits.MemoryBytes != 16<<30 || p.Limits.CPUs != 0.5 || p.Limits.Pids != 256 {
		t.Errorf("limits = %+v, up to %+v", p.Limits, p.MaxLimits)
	}
}

func TestAliasesCannotMultiplyWithoutEnd(t *testing.T) {
	thousand := func(first, alias string) string { return "[" + first + strings.Repeat(", "+alias, 1000) + "]" }
	requests := thousand("&r {methods: "+thousand("GET", "GET")+"}", "*r")

	_, err := Parse("profiles: {a: {network: {rules: " + thousand("&h {allow: "+requests+"}", "*h") + "}}}")

	if err == nil || !strings.Contains(err.Error(), "more than a million values") {
		t.Errorf("error = %.200v", err)
	}
}
