package policy

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
)

func testProfiles(t *testing.T) map[string]*Profile {
	profiles := map[string]*Profile{}
	for _, name := range []string{"default", "online", "staff"} {
		profiles[name] = &Profile{
			Name: name, Image: "base", Images: []string{"data"}, TTL: time.Hour, MaxTTL: 2 * time.Hour,
			Limits: api.Limits{MemoryBytes: 1 << 30, CPUs: 1, Pids: 256}, MaxLimits: api.Limits{MemoryBytes: 2 << 30, CPUs: 4, Pids: 512},
		}
	}
	online := profiles["online"]
	online.Allow, online.Hosts = rules(t, "b.test:443", "a.test", "10.1.0.0/16"), map[string]netip.Addr{"a.test": netip.MustParseAddr("10.1.0.7")}
	online.Env, online.Tmpfs = map[string]string{"TOKEN": "profile-secret"}, []api.Tmpfs{{Path: "/sandbox", SizeBytes: 1 << 20}}
	online.Filesystem = &api.Filesystem{ReadOnly: []string{"/usr"}, ReadWrite: []string{"/workspace"}, Landlock: api.LandlockRequired}
	profiles["staff"].Restricted, profiles["staff"].Groups = true, []uint32{50}
	return profiles
}

func planOf(t *testing.T, spec string) (*Plan, error) {
	t.Helper()
	var decoded api.Spec
	if err := json.Unmarshal([]byte(spec), &decoded); err != nil {
		t.Fatal(err)
	}
	return NewPlan(testProfiles(t), User(1000).AsAdmin(), decoded)
}

func mustPlan(t *testing.T, spec string) *Plan {
	t.Helper()
	plan, err := planOf(t, spec)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func TestPlanRefusesByName(t *testing.T) {
	online := func(network string) string { return `{"profile": "online", "network": ` + network + `}` }
	for code, specs := range map[api.Code]map[string]string{
		api.CodeForbidden: {
			`{"profile": "staff"}`:                                   `profile: "staff" is not open`,
			`{"image": "other"}`:                                     "it lists: base, data",
			`{"ttl_seconds": 7201}`:                                  "ttl_seconds",
			`{"limits": {"memory_bytes": 2147483649}}`:               "limits.memory_bytes",
			`{"limits": {"cpus": 4.01}}`:                             "limits.cpus",
			`{"limits": {"pids": 513}}`:                              "limits.pids",
			`{"network": {"mode": "allowlist"}}`:                     "permits no network",
			online(`{"mode": "open"}`):                               "allow_open",
			online(`{"mode": "allowlist", "allow": ["c.test"]}`):     "does not allow c.test",
			online(`{"mode": "allowlist", "allow": ["b.test"]}`):     "port 80",
			online(`{"mode": "allowlist", "allow": ["10.0.0.0/8"]}`): "10.0.0.0/8",
		},
		api.CodeInvalidRequest: {
			`{"profile": "nope"}`:                                  "you may use: default, online (",
			`{"limits": {"memory_bytes": 512}}`:                    "limits.memory_bytes",
			`{"limits": {"cpus": 0.01}}`:                           "limits.cpus",
			`{"limits": {"tmp_bytes": 1}}`:                         "limits.tmp_bytes",
			`{"limits": {"workspace_bytes": 1073741825}}`:          "limits.workspace_bytes",
			`{"env": {"A=secret": ""}}`:                            "env",
			`{"env": {"A": "secret\u0000"}}`:                       `"A"`,
			`{"labels": {"a=b": ""}}`:                              "labels",
			online(`{"allow": ["a.test"]}`):                        `needs "mode"`,
			online(`{"mode": "Open"}`):                             "network.mode",
			online(`{"mode": "allowlist", "allow": ["http://a"]}`): "network.allow",
		},
		api.CodeInvalidPath: {`{"workdir": "a\u0000"}`: "workdir"},
		api.CodeTooLarge:    {`{"env": {"A": "` + strings.Repeat("secret", 22000) + `"}}`: "env"},
	} {
		for spec, words := range specs {
			_, err := planOf(t, spec)
			if text := fmt.Sprint(err); api.CodeOf(err) != code || !strings.Contains(text, words) || strings.Contains(text, "secret") {
				t.Errorf("%.100s gave %v, want %s with %q and no secret", spec, err, code, words)
			}
		}
	}
}

func TestNetworkIsOffUnlessAskedFor(t *testing.T) {
	for spec, want := range map[string]api.Network{
		`"env": {}`:                                     {Mode: api.NetworkNone},
		`"expect_policy": "sha256:0"`:                   {Mode: api.NetworkNone, Locked: true},
		`"network": {"mode": "allowlist"}`:              {Mode: api.NetworkAllowlist, Allow: []string{"10.1.0.0/16", "a.test", "b.test:443"}},
		`"network": {"mode": "allowlist", "allow": []}`: {Mode: api.NetworkAllowlist, Allow: []string{}},
	} {
		if got := mustPlan(t, `{"profile": "online", `+spec+`}`).Network(); !reflect.DeepEqual(got, want) {
			t.Errorf("%s gave %+v, want %+v", spec, got, want)
		}
	}
}

func TestPoolsPlanIsThatOfAnEmptyRequest(t *testing.T) {
	asked := mustPlan(t, `{"profile": "online"}`)
	if got, want := asked.Profile.DefaultPlan().Policy(testImage), asked.Policy(testImage); !reflect.DeepEqual(got, want) {
		t.Errorf("the pool's policy = %+v, want %+v", got, want)
	}
}

var testImage = containers.Image{ID: "sha256:image", Volumes: []string{"data/", "/tmp"}}

// Callers pin hashes, so a change here breaks them at an upgrade.
func TestPolicyKeepsItsCanonicalFormAndHash(t *testing.T) {
	const (
		golden = `{"version":1,"image_id":"sha256:image","uid":65532,"gid":65532,"seccomp":"sha256:seccomp",` +
			`"limits":{"memory_bytes":1073741824,"cpus":1,"pids":256,"workspace_bytes":536870912,"tmp_bytes":268435456},` +
			`"writable":[{"path":"/data","size_bytes":268435456},{"path":"/dev/shm","size_bytes":268435456},{"path":"/home/sandbox","size_bytes":268435456},` +
			`{"path":"/sandbox","size_bytes":1048576},{"path":"/tmp","size_bytes":268435456},{"path":"/workspace","size_bytes":536870912}],` +
			`"network":{"mode":"allowlist","allow":["a.test","b.test:443"]},"egress":{"private":["10.1.0.0/16"],"hosts":{"a.test":"10.1.0.7"}},` +
			`"filesystem":{"read_only":["/usr"],"read_write":["/workspace"],"landlock":"hard_requirement"}}`
		hash = "sha256:f843dbcd121cb408479fd85e325439cadaef2b14ecb9d64c67c2cd3393a1c7fc"
	)
	policyOf := func(rest string) api.Policy {
		policy := mustPlan(t, `{"profile": "online", "network": {"mode": "allowlist", "allow": `+rest+`}`).Policy(testImage)
		policy.Seccomp = "sha256:seccomp" // the real one follows the architecture
		return policy
	}
	const same = `["a.test", "b.test:443"]}`
	if text, _ := json.Marshal(policyOf(same)); string(text) != golden {
		t.Errorf("policy = %s\nwant     %s", text, golden)
	}
	for _, rest := range []string{
		same, `["B.test.:443", "a.test", "a.test"], "locked": true}`, same + `, "limits": {"pids": 256, "cpus": 1.0001}`,
		same + `, "env": {"KEY": "secret"}, "name": "n", "owner": "o", "labels": {"a": "b"}, "ttl_seconds": 5, "workdir": "sub"`,
	} {
		if got := Hash(policyOf(rest)); got != hash {
			t.Errorf("%s has the hash %s, want %s", rest, got, hash)
		}
	}
	for _, rest := range []string{`["a.test"]}`, same + `, "limits": {"pids": 255}`, same + `, "limits": {"tmp_bytes": 65536}`} {
		if Hash(policyOf(rest)) == hash {
			t.Errorf("%s leaves the hash as it was", rest)
		}
	}
}

func TestEnvironmentIsLayeredAndTakesNothingFromTheDaemon(t *testing.T) {
	t.Setenv("DAEMON_ONLY", "1")
	image := containers.Image{Env: []string{"PATH=/opt/bin", "HOME=/root", "LANG=image", "TOKEN=image", "BARE"}}
	plan := mustPlan(t, `{"profile": "online", "limits": {"cpus": 0.5}, "env": {"A": "sandbox", "B": "sandbox"}}`)
	env := plan.Environment(image, map[string]string{"B": "command=1"}, false)
	for _, want := range []string{
		"PATH=/home/sandbox/.local/bin:/opt/bin:/home/sandbox/go/bin", "HOME=/home/sandbox", "LANG=image", "TOKEN=profile-secret", "A=sandbox", "B=command=1",
		"PYTHONUNBUFFERED=1", "OMP_NUM_THREADS=1", "LSAN_OPTIONS=detect_leaks=0",
	} {
		if !slices.Contains(env, want) {
			t.Errorf("%q lacks %s", env, want)
		}
	}
	for _, unwanted := range []string{"DAEMON_ONLY", "BARE", "proxy", "TERM"} {
		if strings.Contains(fmt.Sprint(env), unwanted) {
			t.Errorf("%q holds %s", env, unwanted)
		}
	}

	env = mustPlan(t, `{"profile": "online", "network": {"mode": "allowlist"}}`).Environment(image, nil, true)
	for _, want := range []string{"http_proxy=http://127.0.0.1:61080", "HTTPS_PROXY=http://127.0.0.1:61080", "TERM=xterm-256color"} {
		if !slices.Contains(env, want) {
			t.Errorf("with a network and a terminal, %q lacks %s", env, want)
		}
	}
}
