//go:build integration

package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestCp(t *testing.T) {
	check := sharing(t)

	check("puts a file where cp would", func(t *testing.T, c *rig.Caller, box rig.Box) {
		const name, content = "a: ü #?%.sh", "\xef\xbb\xbfone\r\n\x00\xff"
		source, out := hostTree(t, map[string]string{name: content})+"/"+name, t.TempDir()
		rig.Check(t, os.Chmod(source, 0o750))
		box.Out("mkdir -p file/dir && ln -s dir file/link")
		for target, lands := range map[string]string{
			"": name, "file/new": "file/new", "file/dir": "file/dir/" + name, "file/link": "file/link/" + name, "file/p/q/": "file/p/q/" + name,
		} {
			ctl(t, c, "cp", source, "box:"+target).prints("")
			box.Want("stat -c '%a %s' '"+lands+"'", "750 10")
		}
		for target, lands := range map[string]string{"": "/" + name, "/new": "/new", "/p/q/": "/p/q/" + name} {
			ctl(t, c, "cp", "box:"+name, out+target).prints("")
			wantFile(t, out+lands, content)
			if info, err := os.Stat(out + lands); err != nil || info.Mode()&0o107 != 0o100 {
				t.Errorf("the copy is %v (%v), want it executable and closed to others", info, err)
			}
		}
		box.Out("echo newer >file/newer; ln -s newer file/latest")
		ctl(t, c, "cp", "box:file/latest", out+"/new").prints("")
		wantFile(t, out+"/new", "newer\n")
	})

	check("puts a tree where cp -r would, and gets it back whole", func(t *testing.T, c *rig.Caller, box rig.Box) {
		source, out := hostTree(t, map[string]string{"src/.dot": "1", "src/sub dir/ü": "2"})+"/src", t.TempDir()
		rig.Check(t, os.Symlink("dangling", source+"/link"))
		for _, step := range [][3]string{{source, "tree/new", "tree/new"}, {source + "/", "tree", "tree/src"}, {source + "/.", "tree", "tree"}} {
			ctl(t, c, "cp", step[0], "box:"+step[1]).prints("")
			box.Want("cd "+step[2]+" && cat .dot 'sub dir/ü' && readlink link", "12dangling")
		}
		rig.Check(t, os.Mkdir(out+"/contents", 0o755))
		for _, step := range [][3]string{{"tree/src", "/new", "/new"}, {"tree/src", "", "/src"}, {"tree/src/.", "/contents", "/contents"}} {
			ctl(t, c, "cp", "box:"+step[0], out+step[1]).prints("")
			rig.Output(t, exec.Command("diff", "-r", "--no-dereference", source, out+step[2]))
		}
		rig.Check(t, syscall.Mkfifo(source+"/pipe\x1b", 0o600))
		ctl(t, c, "cp", source, "box:tree/third").wants(0, `skipped pipe\x1b`)
	})

	check("takes no more disk for a sparse file than the sandbox did", func(t *testing.T, c *rig.Caller, box rig.Box) {
		const script = "mkdir holes; truncate -s 4M holes/f; printf x >>holes/f; truncate -s 8M holes/f"
		out := t.TempDir()
		box.Out(script)
		ctl(t, c, "cp", "box:holes/f", out+"/single").prints("")
		ctl(t, c, "cp", "box:holes", out+"/tree").prints("")
		ctl(t, c, "run", "--collect", "holes/*", "--out", out, "--", "sh", "-c", script).prints("")
		for _, name := range []string{"/single", "/tree/f", "/holes/f"} {
			var stat syscall.Stat_t
			if rig.Check(t, syscall.Stat(out+name, &stat)); stat.Blocks*512 > 1<<20 {
				t.Errorf("%s takes %d bytes of disk", name, stat.Blocks*512)
			}
			wantFile(t, out+name, strings.Repeat("\x00", 4<<20)+"x"+strings.Repeat("\x00", 4<<20-1))
		}
	})

	check("leaves a host file its mode", func(t *testing.T, c *rig.Caller, box rig.Box) {
		box.Out("mkdir modes; printf new >modes/f")
		for _, source := range []string{"box:modes/f", "box:modes/."} {
			for _, mode := range []os.FileMode{0o600, 0o666} {
				out := hostTree(t, map[string]string{"f": "old"})
				rig.Check(t, os.Chmod(out+"/f", mode))
				ctl(t, c, "cp", source, out).prints("")
				wantFile(t, out+"/f", "new")
				if info, err := os.Stat(out + "/f"); err != nil || info.Mode() != mode {
					t.Errorf("%s over a file of mode %v gave %v (%v)", source, mode, info, err)
				}
			}
		}
	})

	check("names what it cannot copy, and changes nothing", func(t *testing.T, c *rig.Caller, box rig.Box) {
		dir := hostTree(t, map[string]string{"kept": "old"})
		box.Out("mkdir bad; touch bad/file; mkfifo bad/pipe; ln -s loop bad/loop")
		for word, args := range map[string][2]string{
			"file_not_found":   {"box:bad/absent", dir + "/kept"},
			"not_regular_file": {"box:bad/pipe", dir + "/kept"},
			"too many levels":  {"box:bad/loop", dir + "/kept"},
			"which is not one": {"box:bad", dir + "/kept"},
			"cannot copy":      {dir, "box:bad/file"},
			"no such file":     {dir + "/absent", "box:"},
			"read-only":        {dir + "/kept", "box:/usr/"},
			"not_found":        {dir + "/kept", "absent:"},
			"exactly one side": {dir + "/kept", dir + "/other"},
		} {
			ctl(t, c, "cp", args[0], args[1]).wants(125, word)
		}
		wantFile(t, dir+"/kept", "old")
	})

	check("is not led outside by links that an earlier copy left", func(t *testing.T, c *rig.Caller, box rig.Box) {
		out, elsewhere := t.TempDir(), t.TempDir()
		box.Out("mkdir -p first second/dir; ln -s " + elsewhere + " first/dir; ln -s " + elsewhere + "/file first/file; touch second/dir/x second/file")
		ctl(t, c, "cp", "box:first/.", out).prints("")
		for _, args := range [][2]string{{"dir", ""}, {"dir", "/dir"}, {"dir/.", "/dir"}, {"file", ""}, {"file", "/file"}, {"file", "/dir"}} {
			ctl(t, c, "cp", "box:second/"+args[0], out+args[1]).wants(125, "symbolic link")
		}
		ctl(t, c, "cp", "box:second/.", out).prints("")
		wantFile(t, out+"/dir/x", "")
		wantEmpty(t, elsewhere)
	})
}

func TestSnapshotsAreSavedListedExportedAndRemoved(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	c, box, out := d.Caller, d.Box(api.Spec{Name: "box"}), t.TempDir()
	const whole, part, host = "local-snapshot://whole", "local-snapshot://part", "local-snapshot://host"
	box.Out("mkdir sub; printf 1 >top; printf 2 >sub/inner")

	ctl(t, c, "snapshot", "save", "box:", whole).prints(whole + "\n")
	if saved := decode[api.Snapshot](ctl(t, c, "snapshot", "save", "--json", "box:sub", part).wants(0)); saved.Pointer != part || saved.SizeBytes == 0 {
		t.Errorf("the snapshot is %+v", saved)
	}
	ctl(t, c, "snapshot", "save", hostTree(t, map[string]string{".dot": "3"}), host).prints(host + "\n")
	ctl(t, c, "snapshot", "save", "box", whole).wants(125, `write "box:"`)
	ctl(t, c, "snapshot", "save", "box:", "bare").wants(125, "local-snapshot://")
	wantRows(t, ctl(t, c, "snapshot", "ls").wants(0).stdout, whole+" ", part+" ", host+" ")

	ctl(t, c, "snapshot", "export", whole, out+"/whole").prints("")
	wantFile(t, filepath.Join(out, "whole/sub/inner"), "2")
	for pointer, want := range map[string]string{part: "inner", host: ".dot"} {
		list := exec.Command("tar", "t")
		list.Stdin = strings.NewReader(ctl(t, c, "snapshot", "export", pointer).wants(0).stdout)
		if got := rig.Output(t, list); got != want {
			t.Errorf("%s holds %q, want %q", pointer, got, want)
		}
	}

	ctl(t, c, "snapshot", "rm", whole, "local-snapshot://absent", part).wants(125, "snapshot_not_found")
	if left := decode[api.SnapshotList](ctl(t, c, "snapshot", "ls", "--json").wants(0)).Snapshots; len(left) != 1 || left[0].Pointer != host {
		t.Errorf("left: %+v, want only %s", left, host)
	}
}
