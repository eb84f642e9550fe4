//go:build integration

package workspace_test

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestMoveAndMkdir(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	box := d.Box(api.Spec{})
	box.Out("mkdir tree full; echo a >tree/a; ln -s a tree/link; chmod 0750 tree; echo b >b; echo c >c; touch full/x")
	move := func(from, to string) (api.Entry, error) { return d.Move(t.Context(), box.ID, from, to) }

	made, err := d.Mkdir(t.Context(), box.ID, "new/er", "0700")
	rig.Check(t, err)
	again, err := d.Mkdir(t.Context(), box.ID, "new/er", "0777")
	rig.Check(t, err)
	replaced, err := move("b", "c")
	rig.Check(t, err)
	across, err := move("tree", "/tmp/far/away")
	rig.Check(t, err)

	if made.Mode != "0700" || again != made || replaced.Path != "/workspace/c" || across.Type != api.EntryDirectory || across.Mode != "0750" {
		t.Errorf("the entries are %+v, %+v, %+v and %+v", made, again, replaced, across)
	}
	box.Want("echo $(ls -A . /tmp/far; cat c /tmp/far/away/link; stat -c %a new)", ".: c full new /tmp/far: away b a 755")
	for paths, code := range map[[2]string]api.Code{
		{"absent", "x"}: api.CodeFileNotFound, {"c", "/etc/c"}: api.CodePermissionDenied, {"/etc/hostname", "x"}: api.CodePermissionDenied,
		{"c", "full"}: api.CodeIsDirectory, {"new", "full"}: api.CodeIsDirectory, {"new", "new/er/inside"}: api.CodeInvalidPath,
		{"c", ""}: api.CodeInvalidPath, {"/workspace", "/tmp/all"}: api.CodePermissionDenied,
	} {
		if _, err := move(paths[0], paths[1]); api.CodeOf(err) != code {
			t.Errorf("moving %q = %v, want %s", paths, err, code)
		}
	}
	_, err = d.Mkdir(t.Context(), box.ID, "c/below", "")
	rig.WantError(t, err, api.CodeInvalidPath)
	box.Want("echo $(ls -A . full /tmp)", ".: c full new /tmp: far full: x")
}

func TestAWatchReportsEachChangeAndItsOwnEnd(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	box := d.Box(api.Spec{})
	box.Out("mkdir -p top/old")
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	next, stop := iter.Pull2(d.Watch(ctx, box.ID, "top", true))
	defer stop()
	wantNext := func(changes ...string) {
		t.Helper()
		for _, wanted := range changes {
			change, err, _ := next()
			rig.Check(t, err)
			if got := fmt.Sprint(change.Type, " ", strings.TrimPrefix(change.Path, "/workspace/")); got != wanted {
				t.Fatalf("the next change is %q, want %q", got, wanted)
			}
		}
	}
	write := func() {
		_, err := d.WriteFile(ctx, box.ID, "top/put", "", strings.NewReader("content"))
		rig.Check(t, err)
	}

	wantNext("ready top")
	box.Out("echo a >top/old/a")
	wantNext("created top/old/a", "written top/old/a")
	box.Out("mkdir top/new")
	wantNext("created top/new")
	box.Out("mv top/old/a top/new/b; chmod 0600 top/new/b; rm top/new/b")
	wantNext("renamed top/old/a", "created top/new/b", "mode_changed top/new/b", "removed top/new/b")
	write()
	write()
	wantNext("created top/put", "written top/put", "written top/put")
	box.Delete()

	_, err, _ := next()
	rig.WantError(t, err, api.CodeSandboxGone)
}

func TestAWatchRefusesWhatIsNoDirectory(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	box := d.Box(api.Spec{})
	for path, code := range map[string]api.Code{"absent": api.CodeFileNotFound, "/etc/passwd": api.CodeInvalidPath, "/root": api.CodePermissionDenied} {
		for _, err := range d.Watch(t.Context(), box.ID, path, false) {
			rig.WantError(t, err, code)
		}
	}
}
