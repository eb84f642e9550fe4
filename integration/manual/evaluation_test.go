//go:build integration

package manual_test

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

// buildTestbed makes the image of testdata/testbed.sh, and returns its name, which ends in /stats.
func buildTestbed(t *testing.T) string {
	script, err := os.ReadFile("testdata/testbed.sh")
	rig.Check(t, err)
	name := "testbed-" + strings.ToLower(rand.Text())
	image := "registry.invalid/" + name + "/stats"
	t.Cleanup(func() { _ = rig.DockerCommand("rmi", image).Run() })
	defer func() { _ = rig.DockerCommand("rm", "--force", name).Run() }()
	rig.Docker(t, "run", "--name", name, "--network", "none", "--user", "0", "--entrypoint", "sh", "sandboxd/base", "-ec", string(script))
	rig.Docker(t, "commit", "--change", "WORKDIR /testbed", name, image)
	return image
}

// patchFor replaces the body of the testbed's function.
func patchFor(from, to string) string {
	const file = "src/stats/__init__.py"
	return fmt.Sprintf("--- a/%s\n+++ b/%[1]s\n@@ -1,2 +1,2 @@\n def mean(values):\n-    return %s\n+    return %s\n", file, from, to)
}

func TestTheManualsEvaluationGivesFiftyRightVerdicts(t *testing.T) {
	t.Parallel()
	const (
		tasks  = 50
		faulty = "sum(values) // len(values)"
		fixed  = "sum(values) / len(values)"
	)
	source := readPage(t, "client/python/examples/evaluate.py")
	if !strings.Contains(readPage(t, "docs/evaluations.md"), source) {
		t.Error("docs/evaluations.md does not show evaluate.py as it is")
	}
	image := buildTestbed(t)
	r := newReader(t)

	r.follow("docs/evaluations.md", "registry.example.com/tasks/", strings.TrimSuffix(image, "stats"))

	// Seven kinds, so that each of the four threads meets them all.
	kinds := []struct{ patch, verdict, log string }{
		{patchFor(faulty, fixed), "resolved", "Ran 1 test"},
		{patchFor(faulty, "max(values)"), "unresolved", "2 != 1.5"},
		{patchFor("0", fixed), "not_applied", "patch does not apply"},
		{patchFor(faulty, "sum(v / len(values) for v in values)  # é"), "resolved", "Ran 1 test"},
		{patchFor(faulty, "sum(values"), "unresolved", "SyntaxError"},
		{"Here is the fix: use true division.", "not_applied", "error: "},
		{"--- /dev/null\n+++ b/NOTES\n@@ -0,0 +1 @@\n+fixed\n", "unresolved", "1 != 1.5"},
	}
	var input bytes.Buffer
	add := func(id, image, patch string) {
		task := map[string]string{"id": id, "image": image, "patch": patch, "test": "python -m unittest discover tests"}
		rig.Check(t, json.NewEncoder(&input).Encode(task))
	}
	for i := range tasks {
		add(fmt.Sprint(i), image, kinds[i%len(kinds)].patch)
	}
	add("refused", "sandboxd-test/unlisted", kinds[0].patch)
	r.save("tasks.jsonl", input.String())

	lines := strings.Split(rig.Output(t, r.shell("python3 evaluate.py tasks.jsonl")), "\n")

	if len(lines) != tasks+1 {
		t.Fatalf("there are %d verdicts, want %d", len(lines), tasks+1)
	}
	want := func(line, id, verdict, log string) {
		var got struct{ ID, Verdict, Log string }
		rig.Check(t, json.Unmarshal([]byte(line), &got))
		if got.ID != id || got.Verdict != verdict || !strings.Contains(got.Log, log) {
			t.Errorf("got %+v, want %s to be %s, with %q", got, id, verdict, log)
		}
	}
	for i, line := range lines[:tasks] {
		kind := kinds[i%len(kinds)]
		want(line, fmt.Sprint(i), kind.verdict, kind.log)
	}
	want(lines[tasks], "refused", "error", "forbidden")
}
