//go:build integration

package policy_test

import (
	"archive/tar"
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

const filesystems = `
profiles:
  default: {pool: 0, tmpfs: {/sandbox: 1MiB, /var/run/cache: 2MiB, /workspace/nested: 100000}}
  hard:
    pool: 0
    tmpfs: {/sandbox: 1MiB, /shelf: 1MiB}
    network: {allow: [pkg.test]}
    filesystem: {read_only: [/usr, /lib, /etc, /proc, /shelf], read_write: [/workspace, /sandbox, /tmp, /dev/null], landlock: hard_requirement}
  missing: {pool: 0, filesystem: {read_only: [/usr, /nowhere], read_write: [/workspace]}}
  lenient: {pool: 0, filesystem: {read_only: [/usr, /nowhere], read_write: [/workspace], landlock: best_effort}}
`

func TestProfileShapesTheFilesystem(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: filesystems})
	info, err := d.Info(t.Context())
	rig.Check(t, err)

	t.Run("tmpfs adds bounded writable places", func(t *testing.T) {
		box := d.In(t).Box(api.Spec{})
		// /var/run is a link in the image.
		for _, place := range []string{"/sandbox", "/var/run/cache", "/workspace/nested"} {
			_, err := d.WriteFile(t.Context(), box.ID, place+"/run", "0755", strings.NewReader("#!/bin/sh\necho ran"))
			rig.Check(t, err)
			box.Want(place+"/run", "ran")
			rig.WantText(t, box.Shell("head -c 3M /dev/zero >"+place+"/big").Stderr, "No space left")
		}
	})

	if info.Host.LandlockABI == 0 && !rig.Kube() { // a daemon does not know its nodes' kernels
		_, err := d.Create(t.Context(), api.Spec{Profile: "hard"})
		rig.WantError(t, err, api.CodeAttestationFailed, "the kernel has no Landlock")
		t.Skip("needs Landlock")
	}
	hard := d.Box(api.Spec{Profile: "hard", Network: api.Network{Mode: api.NetworkAllowlist}})
	t.Run("Landlock binds commands", func(t *testing.T) { landlockBindsCommands(t, hard.In(t)) })
	t.Run("Landlock binds the file routes", func(t *testing.T) { landlockBindsFileRoutes(t, d, hard.In(t)) })
	t.Run("Landlock binds kernels", func(t *testing.T) {
		// The user could write here without Landlock.
		box := d.In(t).Box(api.Spec{Profile: "hard", Image: "sandboxd/data"})
		result, err := d.Cell(t.Context(), box.ID, api.Cell{Content: `print(open("/sandbox/x", "w").write("ok")); open("/shelf/x", "w")`})
		if rig.Check(t, err); len(result.Result) != 1 || result.Result[0] != "2" || result.Error == nil {
			t.Fatalf("the cell gave %+v, want 2 and then an error", result)
		}
		rig.WantText(t, *result.Error, "PermissionError", "/shelf/x")

		// Libraries find a place for their caches, though the home is closed.
		result, err = d.Cell(t.Context(), box.ID, api.Cell{Content: `import pandas; pandas.Series([1, 2]).plot();`})
		if rig.Check(t, err); result.Error != nil {
			t.Errorf("a plot failed: %s", *result.Error)
		}
	})

	t.Run("hard_requirement refuses a missing path", func(t *testing.T) {
		_, err := d.Create(t.Context(), api.Spec{Profile: "missing"})
		rig.WantError(t, err, api.CodeAttestationFailed, "landlock", "/nowhere")
	})
	t.Run("best_effort names a missing path and enforces the rest", func(t *testing.T) {
		box := d.In(t).Box(api.Spec{Profile: "lenient"})
		attestation, err := d.Attestation(t.Context(), box.ID)
		rig.Check(t, err)
		rig.WantText(t, checkNamed(t, attestation, "landlock").Observed, "not enforced", "/nowhere")
		box.Want("echo kept >a; cat a", "kept")
		rig.WantText(t, box.Shell("cat /etc/passwd").Stderr, "Permission denied")
	})
}

func landlockBindsCommands(t *testing.T, box rig.Box) {
	box.Want(`mkdir -p a/b && echo 1 >a/b/f && python3 -c 'import os; os.rename("a/b/f", "g")' && cp g /sandbox && cat /sandbox/g 2>/dev/null && ls /shelf`, "1")
	box.Want("whoami", "sandbox")
	box.Want("#"+strings.Repeat("x", 300<<10)+"\necho long", "long")
	box.Want(`python3 -c 'import socket; print(socket.gethostbyname("pkg.test")[:4])'`, "127.")
	// The user could do each of these without Landlock.
	for _, script := range []string{"ls /var", "cat /var/lib/dpkg/status", "touch ~/x", "touch /shelf/x", "ln -s /var/lib/dpkg/status link; cat link", "setsid --wait env -i /usr/bin/ls /"} {
		rig.WantText(t, box.Shell(script).Stderr, "Permission denied")
	}
	rig.WantText(t, box.Exec(api.Command{Argv: []string{"ls", "/var"}}).Stderr, "Permission denied")

	// The agent can still find and end what a command started.
	rig.WantOutcome(t, box.Exec(api.Command{Shell: "setsid sleep 600 & sleep 600", TimeoutSeconds: 0.3}), api.OutcomeTimedOut)
	rig.WantExit(t, box.Shell("pgrep -x sleep"), 1)
}

func landlockBindsFileRoutes(t *testing.T, d *rig.Daemon, box rig.Box) {
	ctx := t.Context()
	drain := func(body io.ReadCloser, err error) error {
		if err != nil {
			return err
		}
		defer body.Close()
		_, err = io.Copy(io.Discard, body)
		return err
	}
	read := func(path string) error { return drain(d.ReadFile(ctx, box.ID, path, client.ReadOptions{})) }
	pack := func(path string) error { return drain(d.ReadArchive(ctx, box.ID, path)) }
	list := func(path string) error {
		_, err := d.ReadDir(ctx, box.ID, path)
		return err
	}
	write := func(path string) error {
		_, err := d.WriteFile(ctx, box.ID, path, "", strings.NewReader("text"))
		return err
	}
	unpack := func(path string) error {
		var archive bytes.Buffer
		writer := tar.NewWriter(&archive)
		rig.Check(t, writer.WriteHeader(&tar.Header{Name: "empty", Mode: 0o644}))
		rig.Check(t, writer.Close())
		_, err := d.WriteArchive(ctx, box.ID, path, &archive)
		return err
	}
	box.Out("ln -s /var/lib/dpkg/status outside")
	for _, route := range []struct {
		name            string
		call            func(string) error
		allowed, denied string
	}{
		{"read", read, "/etc/passwd", "/var/lib/dpkg/status"},
		{"read a link", read, "/etc/os-release", "outside"},
		{"list", list, "/usr", "/var"},
		{"pack", pack, "/sandbox", "/var/lib/dpkg"},
		{"write", write, "/sandbox/new/file", "/home/sandbox/file"},
		{"write where it may read", write, "/tmp/file", "/shelf/file"},
		{"unpack", unpack, "/sandbox/tree", "/shelf"},
	} {
		t.Run(route.name, func(t *testing.T) {
			rig.Check(t, route.call(route.allowed))
			for range 4 { // whichever of the agent's threads takes it
				rig.WantError(t, route.call(route.denied), api.CodePermissionDenied)
			}
		})
	}
	rig.Check(t, d.Remove(ctx, box.ID, "/sandbox/new", true))
	if found, _ := d.Glob(ctx, box.ID, "/var/lib/*"); len(found) > 0 {
		t.Errorf("a glob listed %+v", found)
	}
	if usage := box.UsageNow(); usage.MemoryBytes <= 0 {
		t.Errorf("under Landlock the agent reports the usage %+v", usage)
	}
}
