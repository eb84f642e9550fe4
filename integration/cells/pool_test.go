//go:build integration

package cells_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func awaitPool(t *testing.T, d *rig.Daemon) {
	t.Helper()
	rig.Eventually(t, "the pool is full", func() bool {
		_, metrics := d.Raw("GET", "/metrics", "")
		return strings.Contains(metrics, "{state=\"pooled\"} 1\n")
	})
}

// snapshotOf saves one file, and returns the pointer.
func snapshotOf(t *testing.T, d *rig.Daemon, name, content string) string {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	rig.Check(t, errors.Join(writer.AddFS(fstest.MapFS{name: {Data: []byte(content), Mode: 0o644}}), writer.Close()))
	saved, err := d.WriteSnapshot(t.Context(), "local-snapshot://files", &archive)
	rig.Check(t, err)
	return saved.Pointer
}

// preloaded prints whether the profile's import was done before the cell, which only a warm interpreter has.
const preloaded = "import os, sys; print('wave' in sys.modules)\n"

func TestAWarmInterpreterBehavesAsANewOne(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: "profiles: {default: {pool: 1, network: {allow: [pkg.test]}, python: {warm: interpreter, imports: [wave]}}}"})
	run := func(spec api.Spec, content string) api.CellResult {
		awaitPool(t, d)
		return once(t, d, api.CellRun{Cell: api.Cell{Content: preloaded + content}, Sandbox: spec})
	}

	warm := run(api.Spec{Workdir: "/workspace/w", Snapshot: snapshotOf(t, d, "mine.py", "n = 7"), Network: api.Network{Mode: api.NetworkAllowlist}},
		`import mine, socket; print(os.getcwd(), mine.n, "https_proxy" in os.environ)
try: socket.gethostbyname("other.test")
except OSError: pass`)
	wantLines(t, warm, "True", "/workspace/w 7 True")
	rig.WantText(t, strings.Join(warm.DeniedEgress, " "), "other.test")

	wantLines(t, run(api.Spec{Env: map[string]string{"PYTHONOPTIMIZE": "1"}}, "print(__debug__)"), "False", "False")
	wantLines(t, run(api.Spec{Snapshot: snapshotOf(t, d, "wave.py", "n = 8")}, "import wave; print(wave.n)"), "False", "8")
	userSite := once(t, d, code("import site; print(site.getusersitepackages())")).Result[0]
	wantLines(t, run(api.Spec{Workdir: userSite, Snapshot: snapshotOf(t, d, "a.pth", "import os; os.environ['PTH'] = 'read'")}, "print(os.environ['PTH'])"), "False", "read")
}

func TestAWarmKernelIsUsedUnlessItsImportsAreOutdated(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: "profiles: {default: {pool: 1, image: sandboxd/data, python: {warm: kernel, imports: [wave]}}}"})
	awaitPool(t, d)
	if first := newKernel(t, d, api.Spec{Workdir: "/tmp"}).want(preloaded+"!pwd", "True", "/tmp"); first.ExecutionCount != 1 {
		t.Errorf("execution_count = %d, want 1", first.ExecutionCount)
	}

	awaitPool(t, d)
	k := newKernel(t, d, api.Spec{})
	k.Out("echo n = 8 >wave.py")
	k.want(preloaded+"import wave; print(wave.n)", "False", "8")

	awaitPool(t, d)
	wantLines(t, once(t, d, code("import sys; print('IPython' in sys.modules)")), "False")
}

func TestAFailingImportIsLoggedAndThePoolGoesOn(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: "profiles: {default: {pool: 1, python: {warm: interpreter, imports: [wave, absent]}}}"})
	for range 2 {
		awaitPool(t, d)
		wantLines(t, once(t, d, code(preloaded)), "False")
	}
	if rig.WantText(t, d.Log(), "No module named 'absent'"); strings.Count(d.Log(), "python.warm failed") != 1 {
		t.Errorf("want one complaint in the log:\n%s", d.Log())
	}
}
