//go:build integration

package workspace_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestRunTakesFilesAndGivesArtifacts(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	result, err := d.Run(t.Context(), api.Run{
		Sandbox: api.Spec{Workdir: "job[1]"},
		Files: []api.File{
			{Path: "bin/go.sh", Mode: "0755", Content: `#!/bin/bash
				mkdir -p out/dir; cp data out/copy; touch out/empty out/$'\xff'; mkfifo out/fifo
				ln -s copy out/near; ln -s /etc/passwd out/far; ln -s /etc etc
				truncate -s 33M out/huge; exit 3`},
			{Path: "data", ContentBase64: []byte{0, 0xff}},
		},
		Command: api.Command{Argv: []string{"bin/go.sh"}},
		Collect: []string{"out/**", "out/copy", "etc/passwd", "/etc/group", "none/*"},
	})
	rig.Check(t, err)
	rig.WantExit(t, result, 3)
	taken := map[string]string{}
	reasons := map[string]string{
		"out/far": "leads outside", "etc/passwd": "leads outside", "/etc/group": "leads outside",
		"out/fifo": "not a regular file", "out/huge": "too large", "out/\uFFFD": "not UTF-8",
	}
	for _, artifact := range result.Artifacts {
		if reason, skipped := reasons[artifact.Path]; skipped && artifact.ContentBase64 == nil {
			rig.WantText(t, artifact.Skipped, reason)
		} else {
			taken[artifact.Path] = string(artifact.ContentBase64) + artifact.Skipped
		}
	}
	want(t, "the artifacts", taken, map[string]string{"out/copy": "\x00\xff", "out/near": "\x00\xff", "out/empty": ""})
	want(t, "their number", len(result.Artifacts), len(taken)+len(reasons))

	_, reply := d.Raw("POST", "/v1/run", `{"shell": "touch e; cat i >o", "files": [{"path": "i", "content": "hi"}], "collect": ["[eo]"]}`)
	rig.WantText(t, reply, `{"path":"e","size":0,"content_base64":""}`, `{"path":"o","size":2,"content_base64":"aGk="}`)
}

func TestCollectStopsAtItsCapsAndSaysSo(t *testing.T) {
	t.Parallel()
	result, err := rig.Start(t, rig.Options{}).Run(t.Context(), api.Run{
		Command: api.Command{Shell: "truncate -s 17M a b; seq -f c%04g 1000 | xargs touch"}, Collect: []string{"*"},
	})
	rig.Check(t, err)
	if len(result.Artifacts) != 1001 {
		t.Fatalf("got %d artifacts, want 1000 and a note", len(result.Artifacts))
	}
	a, b, note := result.Artifacts[0], result.Artifacts[1], result.Artifacts[1000]
	want(t, "the sizes", []int{len(a.ContentBase64), len(b.ContentBase64), int(b.Size)}, []int{17 << 20, 0, 17 << 20})
	rig.WantText(t, b.Skipped, "33554432")
	rig.WantText(t, note.Path+" "+note.Skipped, "* ", "1000 files")
}

func TestRunWithBadFilesLeavesNoSandbox(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	for _, c := range []struct {
		run  api.Run
		code api.Code
		word string
	}{
		{api.Run{Files: []api.File{{Path: ""}}}, api.CodeInvalidPath, "files[0].path"},
		{api.Run{Files: []api.File{{Path: "a"}, {Path: "b", Mode: "rwx"}}}, api.CodeInvalidRequest, "files[1].mode"},
		{api.Run{Files: []api.File{{Path: "a", Content: "x", ContentBase64: []byte("y")}}}, api.CodeInvalidRequest, "not both"},
		{api.Run{Files: slices.Repeat([]api.File{{Path: "a"}}, 10_001)}, api.CodeInvalidRequest, "10000"},
		{api.Run{Files: []api.File{{Path: "a", Content: strings.Repeat("x", api.MaxBodyBytes)}}}, api.CodeTooLarge, "body"},
		{api.Run{Collect: []string{"{a"}}, api.CodeInvalidRequest, "collect[0]"},
		{api.Run{Collect: slices.Repeat([]string{"a"}, 101)}, api.CodeInvalidRequest, "100"},
		{api.Run{Files: []api.File{{Path: "/usr/a"}}}, api.CodePermissionDenied, "/usr/a"},
	} {
		c.run.Shell = "true"
		_, err := d.Run(t.Context(), c.run)
		rig.WantError(t, err, c.code, c.word)
	}
	d.AwaitNoContainers()
}
