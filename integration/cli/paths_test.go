//go:build integration

package cli_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestPathsInASandbox(t *testing.T) {
	check := sharing(t)

	check("file lists, finds, reads and removes", func(t *testing.T, c *rig.Caller, box rig.Box) {
		box.Out(`mkdir -p f/sub; printf 'a\377' >f/sub/a.txt; echo b >f/.b; ln -s sub f/link`)
		rig.WantText(t, ctl(t, c, "file", "ls", "box:f").wants(0).stdout, "/workspace/f/.b\n", "directory", "/workspace/f/link -> sub")
		rig.WantText(t, ctl(t, c, "file", "ls", "box:f/.b").wants(0).stdout, "0644", "/workspace/f/.b\n")
		if found := decode[api.EntryList](ctl(t, c, "file", "glob", "--json", "box:f/**/*.txt").wants(0)).Entries; len(found) != 1 || found[0].Size != 2 {
			t.Errorf("glob found %+v", found)
		}
		if entry := decode[api.Entry](ctl(t, c, "file", "stat", "box:f/link").wants(0)); entry.Target != "sub" {
			t.Errorf("stat gave %+v", entry)
		}
		ctl(t, c, "file", "cat", "box:f/link/a.txt", "box:f/.b").prints("a\377b\n")
		ctl(t, c, "file", "rm", "box:f/sub", "box:f/.b").wants(125, "box:f/sub: ", "is_directory")
		ctl(t, c, "file", "rm", "-r", "box:f/sub").prints("")
		box.Want("ls -A f", "link")
	})

	check("a tilde is the home", func(t *testing.T, c *rig.Caller, box rig.Box) {
		host := hostTree(t, map[string]string{"note": "hello"})
		ctl(t, c, "cp", filepath.Join(host, "note"), "box:~").prints("")
		ctl(t, c, "mkdir", "box:~/made").prints("")
		ctl(t, c, "mv", "box:~/note", "box:~sandbox/made/moved").prints("")
		box.Want("cat /home/sandbox/made/moved", "hello")
		ctl(t, c, "file", "cat", "box:~/made/moved").prints("hello")
		rig.WantText(t, ctl(t, c, "file", "glob", "box:~/m*/*").wants(0).stdout, "/home/sandbox/made/moved")
		ctl(t, c, "exec", "-w", "~/made", "box", "pwd").prints("/home/sandbox/made\n")
		rig.WantText(t, start(t, c.Ctl("watch", "box:~/made")).line(), "ready", "/home/sandbox/made")

		ctl(t, c, "cp", "box:~/made", host).prints("")
		wantFile(t, host+"/made/moved", "hello")
		out := t.TempDir()
		ctl(t, c, "cp", "box:~", out).prints("")
		wantFile(t, out+"/made/moved", "hello")
		ctl(t, c, "snapshot", "save", "box:~/made", "local-snapshot://home").wants(0)
		ctl(t, c, "run", "--snapshot", "local-snapshot://home", "cat", "moved").prints("hello")
		ctl(t, c, "run", "--collect", "~/x", "--out", out, "true").wants(125, "within the working directory")
		box.Out("test ! -e ./~")

		for _, name := range []string{"./~", "~nobody-at-all", "~$draft.docx", "~;id"} {
			ctl(t, c, "mkdir", "box:"+name).prints("")
			box.Out("rmdir '/workspace/" + strings.TrimPrefix(name, "./") + "'")
		}
	})
}
