package openshell

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const policyHead = "version: 1\nfilesystem_policy: {read_only: [/usr], read_write: [/tmp]}\n"

func saved(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "policy.yaml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func withEndpoints(endpoints string) string {
	return policyHead + "network_policies: {one: {endpoints: [" + endpoints + "]}}"
}

func TestAPolicyBecomesAProfile(t *testing.T) {
	const written = `version: 1
filesystem_policy: {include_workdir: true, read_only: [/usr, "/my: bücher"], read_write: [/sandbox/, /dev/null]}
network_policies:
  code:
    name: forge
    endpoints:
      - host: Git.example.com
        ports: [443]
        protocol: rest
        enforcement: enforce
        allow_uninspected_credentials: false
        rules:
          - allow: {method: GET, path: "**"}
          - allow: {method: POST, path: "**/git-upload-pack"}
        deny_rules:
          - {method: "*", path: /admin/**}
          - {method: get, path: /keys}
      - {host: "**.example.org", port: 5432, protocol: tcp}
  issues:
    endpoints:
      - {host: git.example.com, port: 443, path: /issues/*, protocol: rest, enforcement: enforce, access: full}
`
	const want = `# Imported from an OpenShell policy.
profiles:
  "p":
    tmpfs: {"/sandbox": 64MiB} # each starts empty
    filesystem:
      read_only: ["/usr", "/my: bücher"]
      read_write: ["/sandbox", "/dev/null", "/workspace"]
      landlock: best_effort
    network:
      allow: ["*.example.org:5432", "git.example.com:443"]
      rules:
        - host: "git.example.com:443"
          name: "forge"
          allow:
            - {methods: ["GET", "HEAD"], path: "/**"}
            - {methods: ["POST"], path: "/**/git-upload-pack"}
            - {methods: ["*"], path: "/issues/*"}
          deny:
            - {methods: ["*"], path: "/admin/**"}
            - {methods: ["get", "HEAD"], path: "/keys"}
`
	for _, text := range []string{written, "\ufeff" + strings.TrimSpace(strings.ReplaceAll(written, "\n", "\r\n"))} {
		if got, err := Import(saved(t, text), "p", nil); got != want {
			t.Errorf("got %v\n%s\nwant\n%s", err, got, want)
		}
	}
}

func TestEachClauseIsRefusedByNameUnlessIgnored(t *testing.T) {
	const rest = "host: a.test, port: 443, protocol: rest, enforcement: enforce, "
	const rule = "rules: [{allow: {method: GET, path: /a}}]"
	cases := map[string]string{
		"binaries":            policyHead + "network_policies: {one: {binaries: []}}",
		"network_middlewares": policyHead + "network_middlewares: {filter: {middleware: x}}",
		"run_as_user":         policyHead + "process: {run_as_user: 1000, run_as_group: 65532}",
		"run_as_group":        policyHead + "process: {run_as_user: sandbox, run_as_group: root}",
		"filesystem_policy":   "version: 1",
		"read_write":          strings.Replace(policyHead, "/tmp", "/usr/local", 1),
		"host":                withEndpoints(`{host: "*-eu.a.test", port: 443}`),
		"wildcard":            withEndpoints(`{host: "*.a.test", port: 443}`),
		"allowed_ips":         withEndpoints("{port: 443, allowed_ips: [10.0.0.0/8]}"),
		"protocol":            withEndpoints("{host: a.test, port: 443, protocol: graphql, rules: [{allow: {operation_type: query}}]}"),
		"overlap":             withEndpoints("{host: a.test, port: 22}, {" + rest + "access: full}"),
		"enforcement":         withEndpoints("{host: a.test, port: 443, protocol: rest, access: full}"),
		"tls":                 withEndpoints("{" + rest + "access: full, tls: skip}"),
		"path":                withEndpoints("{" + rest + "path: /a/**, " + rule + "}"),
		"query":               withEndpoints("{" + rest + "rules: [{allow: {method: GET, path: /a, query: {b: c}}}]}"),
		"allow_encoded_slash": withEndpoints("{" + rest + "allow_encoded_slash: true, " + rule + "}"),
	}
	for _, key := range foreignKeys() {
		cases[key] = withEndpoints("{" + rest + "access: full, " + key + ": true}")
	}
	for clause := range clauses() {
		file := saved(t, cases[clause])
		if _, err := Import(file, "p", nil); err == nil || !strings.Contains(err.Error(), "--ignore "+clause+",") {
			t.Errorf("%s gave %v", clause, err)
		}
		if text, err := Import(file, "p", []string{clause}); !strings.Contains(text, "# Ignored "+clause) {
			t.Errorf("with %s ignored: %v\n%s", clause, err, text)
		}
	}
}

func TestAFaultyPolicyIsRefusedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"":                      "line 1: version: must be 1",
		policyHead + "tasks: 1": "line 3: tasks: unknown key",
		strings.Replace(policyHead, "/tmp", "/", 1):              "line 2: filesystem_policy.read_write: / may not",
		withEndpoints("{host: a.test}"):                          "needs port or ports",
		withEndpoints("a.test"):                                  "must name a host",
		withEndpoints("{host: a.test, port: 1, acess: full}"):    "acess: unknown key",
		withEndpoints(`{host: "**.com", port: 1}`):               "two labels",
		withEndpoints("{host: 127.0.0.1, port: 1}"):              "loopback",
		withEndpoints("{host: a.test, port: 1, protocol: rest}"): "exactly one of access and rules",
		withEndpoints("{host: a.test, port: 1, access: full, enforcement: enforce, deny_rules: [{path: /a}]}"): "needs a method and a path",
	} {
		if _, err := Import(saved(t, text), "p", nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngave %v, want %q", text, err, want)
		}
	}
}

func TestANameThatARuleCannotHaveIsLeftOutWithAWord(t *testing.T) {
	text := policyHead + `network_policies: {one: {name: "Bücher\nx: y", endpoints: [{host: a.test, port: 1, access: full, enforcement: enforce}]}}`

	if got, err := Import(saved(t, text), "p", nil); !strings.Contains(got, `# Named after its host, since "B\u00fccher\nx: y" cannot`) {
		t.Errorf("got %v\n%s", err, got)
	}
}
