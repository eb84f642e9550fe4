// Package integration_test holds the rules on the repository as a whole. Its
// folders hold the tests and benchmarks that need Docker.
package integration_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/sandboxd/sandboxd/"

// layers runs from top to bottom. A package imports only from later layers, and from earlier in its own.
var layers = [][]string{
	{"cmd/sandboxd", "cmd/sandboxctl", "cmd/sandbox-agent"},
	{"cmd/sandboxctl/internal"},
	{"daemon"},
	{"daemon/internal/e2b"},
	{"daemon/internal/server"},
	{"daemon/internal/proxy"},
	{"daemon/internal/gate", "daemon/internal/gate/gatetest"},
	{"daemon/internal/service/servicetest"},
	{"daemon/internal/service"},
	{"daemon/internal/health", "daemon/internal/telemetry"},
	{"daemon/internal/runs", "daemon/internal/jobs", "daemon/internal/cells"},
	{"daemon/internal/commands", "daemon/internal/workspace", "daemon/internal/previews"},
	{"daemon/internal/sandboxes"},
	{"daemon/internal/registry", "daemon/internal/events", "daemon/internal/snapshots", "daemon/internal/templates", "daemon/internal/egress", "daemon/internal/images", "daemon/internal/disks"},
	{"daemon/internal/config", "daemon/internal/openshell"},
	{"daemon/internal/store", "daemon/internal/document", "daemon/internal/policy", "daemon/internal/fair", "daemon/internal/attest", "daemon/internal/kinds"},
	{"containers/docker", "containers/kube", "containers/fake", "containers/enginetest"},
	{"containers"},
	{"containers/link", "containers/cgroup", "containers/pod", "containers/meter", "containers/agent"},
	{"seccomp", "systemd"},
	{"client/places", "client/tree", "client"},
	{"api"},
}

// list returns each package's direct or transitive imports, by the go list field.
func list(t *testing.T, field string) map[string][]string {
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	imports := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, "./")) {
		names := strings.Fields(line)
		if name := strings.TrimPrefix(names[0], "./"); !hasAnyPrefix(name, []string{"integration", "scripts"}) && !strings.Contains(name, "/example") && !strings.Contains(name, "node_modules") {
			imports[name] = names[1:]
		}
	}
	return imports
}

func TestImportsPointDown(t *testing.T) {
	// A package that is not listed stands where its parent does, just below it.
	position := func(name string) (layer, index int, own bool) {
		for own = true; ; own = false {
			for layer, names := range layers {
				if index := slices.Index(names, name); index >= 0 {
					return layer, index, own
				}
			}
			cut := strings.LastIndex(name, "/")
			if cut < 0 || name[:cut] == "daemon/internal" {
				t.Fatalf("%s has no place among the layers", name)
			}
			name = name[:cut]
		}
	}
	for name, imports := range list(t, "Imports") {
		fromLayer, fromIndex, _ := position(name)
		for _, imported := range imports {
			if imported, ours := strings.CutPrefix(imported, "./"); ours {
				layer, index, own := position(imported)
				if layer < fromLayer || layer == fromLayer && (index > fromIndex || index == fromIndex && own) {
					t.Errorf("%s imports %s, which is above it", name, imported)
				}
			}
		}
	}
}

// engines are the packages that each drive one engine, with the libraries that are theirs alone.
var engines = map[string][]string{
	"containers/docker": {"github.com/docker/docker", "github.com/docker/go-connections", "github.com/moby/moby", "github.com/containerd/"},
	"containers/kube":   {"k8s.io/", "sigs.k8s.io/"},
	"containers/fake":   {},
}

func hasAnyPrefix(name string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

func TestOnlyTheDaemonNamesAnEngineAndOnlyThatUsesItsLibrary(t *testing.T) {
	for name, imports := range list(t, "Imports") {
		for engine, libraries := range engines {
			supportsTests := strings.HasSuffix(name, "test")
			if slices.Contains(imports, "./"+engine) && name != "daemon" && !supportsTests {
				t.Errorf("%s imports %s", name, engine)
			}
			for _, imported := range imports {
				if name != engine && hasAnyPrefix(imported, libraries) {
					t.Errorf("%s imports %s, which only %s may", name, imported, engine)
				}
			}
		}
	}
}

func TestTheServiceKnowsNoTransport(t *testing.T) {
	imports := list(t, "Imports")
	transports := []string{"net/http", "github.com/danielgtaylor/huma", "github.com/coder/websocket"}
	for _, name := range []string{"service", "sandboxes", "runs", "commands", "cells", "workspace", "jobs", "health"} {
		if len(imports["daemon/internal/"+name]) == 0 {
			t.Errorf("%s was not found", name)
		}
		for _, imported := range imports["daemon/internal/"+name] {
			if hasAnyPrefix(imported, transports) {
				t.Errorf("%s imports %s", name, imported)
			}
		}
	}
}

func TestAgentAndClientsStaySmall(t *testing.T) {
	deps := list(t, "Deps")
	for name, banned := range map[string][]string{
		"cmd/sandbox-agent": {"./daemon", "github.com/docker/docker", "net/http", "crypto/tls"},
		"cmd/sandboxd":      {"k8s.io/"},
		"cmd/sandboxctl":    {"./daemon", "./containers", "github.com/docker/docker"},
		"containers":        {"./daemon", "github.com/docker/docker"},
		"client":            {"./daemon", "./containers", "github.com/docker"},
	} {
		if len(deps[name]) == 0 {
			t.Errorf("%s was not found", name)
		}
		for _, dep := range deps[name] {
			if hasAnyPrefix(dep, banned) {
				t.Errorf("%s depends on %s", name, dep)
			}
		}
	}
}
