package rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/cgroup"
	"github.com/sandboxd/sandboxd/containers/link"
)

// Runtime is the one that every profile of every daemon gets, unless it names its own. It is empty for Docker's default.
func Runtime() string { return os.Getenv("SANDBOXD_TEST_RUNTIME") }

// GVisor says whether the tests run under gVisor.
func GVisor() bool { return containers.IsGVisor(Runtime()) }

// ByRuntime picks between two expectations.
func ByRuntime[T any](onLinux, underGVisor T) T {
	if GVisor() {
		return underGVisor
	}
	return onLinux
}

// WithRuntime gives each profile of a configuration the [Runtime]. One that does not parse stays as it is.
func WithRuntime(config string) string {
	var file map[string]any
	if Runtime() == "" || yaml.Unmarshal([]byte(config), &file) != nil {
		return config
	}
	if file == nil {
		file = map[string]any{}
	}
	profiles := section(file, "profiles")
	section(profiles, "default")
	for name := range profiles {
		if profile := section(profiles, name); profile["runtime"] == nil {
			profile["runtime"] = Runtime()
		}
	}
	changed, _ := yaml.Marshal(file) // what was parsed can be written
	return string(changed)
}

// section returns the mapping under a key, which it makes if need be.
func section(parent map[string]any, key string) map[string]any {
	found, ok := parent[key].(map[string]any)
	if !ok {
		found = map[string]any{}
		parent[key] = found
	}
	return found
}

// GVisorOf2022 says whether the runtime is Debian 12's runsc.
func GVisorOf2022() bool { return GVisor() && isOf2022() }

var isOf2022 = sync.OnceValue(func() bool {
	program, _ := DockerCommand("info", "--format", `{{(index .Runtimes "`+Runtime()+`").Path}}`).Output()
	version, _ := exec.Command(strings.TrimSpace(string(program)), "--version").Output()
	return strings.Contains(string(version), "~2022")
})

// RuntimeVariables tell a suite in another language what it runs under.
func RuntimeVariables() []string {
	variables := []string{"SANDBOXD_TEST_RUNTIME=" + Runtime()}
	if GVisorOf2022() {
		variables = append(variables, "SANDBOXD_TEST_NO_CTRL_C=1")
	}
	return variables
}

// SkipUnlessItApplies skips a test that the table in docs/gvisor.md leaves out under gVisor, or that in
// docs/kubernetes.md on a cluster, so that none is left out without a reason there. [Start] and [Caller.In] call it.
func SkipUnlessItApplies(t testing.TB) {
	t.Helper()
	if Kube() {
		for _, row := range rowsNaming(t, "kubernetes.md") {
			t.Skip("does not apply on Kubernetes: ", row[1])
		}
	}
	if !GVisor() {
		return
	}
	for _, row := range rowsNaming(t, "gvisor.md") {
		if len(row) == 3 && (row[1] != "2022" || GVisorOf2022()) {
			t.Skip("does not apply under gVisor: ", row[2])
		}
	}
}

// rowsNaming returns the rows of a page of the manual whose first cell names the test. A subtest goes by its own name.
func rowsNaming(t testing.TB, name string) (rows [][]string) {
	_, here, _, _ := runtime.Caller(0)
	page, err := os.ReadFile(filepath.Join(filepath.Dir(here), "../../docs", name))
	Check(t, err)
	isThis := func(name string) bool { return strings.Contains("/"+t.Name()+"/", "/"+name+"/") }
	for line := range strings.Lines(string(page)) {
		cells := strings.Split(strings.TrimSuffix(line, " |\n"), " | ")
		if len(cells) > 1 && slices.ContainsFunc(strings.Split(cells[0], "`"), isThis) {
			rows = append(rows, cells)
		}
	}
	return rows
}

var lsFailed = regexp.MustCompile(`\b(ls|stat): cannot .*: Invalid argument`)

// skipIfLsIsTooNew ends a test that needs what the gVisor of 2022 cannot run.
func skipIfLsIsTooNew(t testing.TB, result api.Result) {
	t.Helper()
	if GVisorOf2022() && lsFailed.MatchString(result.Stdout+"\n"+result.Stderr) {
		t.Skip("does not apply under gVisor: the release of 2022 cannot run the image's ls and stat")
	}
}

// ConfirmLimits ends the test unless the sandbox's cgroup holds its limits, so that a hog may run in it.
func (b Box) ConfirmLimits() {
	t := b.caller.t
	t.Helper()
	if Kube() {
		b.confirmPodLimits()
		return
	}
	membership, err := os.ReadFile("/proc/" + Docker(t, "inspect", "--format", "{{.State.Pid}}", b.ContainerID) + "/cgroup")
	Check(t, err)
	var got link.Report
	cgroup.Of(string(membership)).ReportLimits(&got)
	want := containers.HostLimits(Docker(t, "inspect", "--format", "{{.HostConfig.Runtime}}", b.ContainerID), b.Limits)
	if got.MemoryBytes != want.MemoryBytes || got.Pids != want.Pids {
		t.Fatalf("the cgroup allows %d bytes and %d pids, want %d and %d", got.MemoryBytes, got.Pids, want.MemoryBytes, want.Pids)
	}
}
