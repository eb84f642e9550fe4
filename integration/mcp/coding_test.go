//go:build integration

package mcp_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestWorkingOnFiles(t *testing.T) {
	t.Parallel()
	shared := connect(t, rig.Start(t, rig.Options{}), "mcp")

	t.Run("an edit keeps the mode, a link, the BOM, line endings and foreign bytes", func(t *testing.T) {
		s := shared.in(t)
		s.sh(`printf '\357\273\277one\r\ncaf\351\r\ntwo\r\ntwo\r\n' >odd; chmod 751 odd; ln -s odd link; cp odd before`)
		s.fails("edit_file", args{"path": "link", "old_text": "two", "new_text": "2"}, "more than once")
		s.fails("edit_file", args{"path": "link", "old_text": "three", "new_text": "3"}, "not in the file")
		s.fails("edit_file", args{"path": "absent", "old_text": "a", "new_text": "b"}, "file_not_found")
		s.sh("cmp odd before")
		s.works("edit_file", args{"path": "link", "old_text": "two\ntwo", "new_text": "2\n3\n4"}, "line 3")
		s.sh(`printf '\357\273\277one\r\ncaf\351\r\n2\r\n3\r\n4\r\n' | cmp - odd && test -L link && find odd -printf %m`, "751")
		s.gives("read_file", args{"path": "odd", "line_count": 2}, "     1\tone\n     2\tcaf\uFFFD\n[there is more: read on with start_line 3]")
	})

	t.Run("edits at the same time all hold", func(t *testing.T) {
		s := shared.in(t)
		s.sh("seq -f '<%g>' 0 7 >list")
		var edits sync.WaitGroup
		for i := range 8 {
			edits.Go(func() {
				s.works("edit_file", args{"path": "list", "old_text": fmt.Sprintf("<%d>", i), "new_text": "done"})
			})
		}
		edits.Wait()
		s.gives("read_file", args{"path": "list"}, strings.Repeat("done\n", 8))
	})

	t.Run("lines come with numbers, a page at a time", func(t *testing.T) {
		s := shared.in(t)
		s.sh(`seq 20000 >numbers; printf last >>numbers; : >empty; python3 -c 'print("a\n" + "€" * 50000 + "\nb")' >wide`)
		s.gives("read_file", args{"path": "numbers", "start_line": 20000, "line_count": 2}, " 20000\t20000\n 20001\tlast\n")
		s.gives("read_file", args{"path": "empty", "start_line": 1}, "[no content]")
		s.fails("read_file", args{"path": "numbers", "start_line": 20002}, "past the file's 20001 lines")
		s.fails("read_file", args{"path": "numbers", "start_line": 1, "offset": 1}, "does not go with")
		s.fails("read_file", args{"path": "/usr/bin/env", "start_line": 1}, "binary")
		page := s.works("read_file", args{"path": "numbers", "start_line": 1}).text
		if next := fmt.Sprintf("start_line %d]", strings.Count(page, "\n")+1); len(page) > 33<<10 || !strings.HasSuffix(page, next) {
			t.Errorf("a page has %d bytes, and does not end in %q", len(page), next)
		}
		s.works("read_file", args{"path": "wide", "start_line": 2}, "€ [the line goes on at offset 2000]\n     3\tb\n")
		s.works("read_file", args{"path": "wide", "offset": 2000}, "€€€")
	})

	t.Run("a tilde is the home in every path", func(t *testing.T) {
		s := shared.in(t)
		s.works("write_file", args{"path": "~/notes.txt", "content": "old\n"}, "/home/sandbox/notes.txt")
		s.works("edit_file", args{"path": "~/notes.txt", "old_text": "old", "new_text": "new"})
		s.gives("read_file", args{"path": "~sandbox/notes.txt"}, "new\n")
		s.works("list_directory", args{"path": "~"}, "notes.txt")
		s.gives("search", args{"path": "~/", "pattern": "^new$"}, "/home/sandbox/notes.txt:1:new\n")
		s.sh("test ! -e ./~ && cat ~/notes.txt", "new")
		s.works("write_file", args{"path": "~$draft.docx", "content": ""}, "/workspace/~$draft.docx")
	})
}

const searchedTree = `mkdir -p src/deep .git node_modules 'a[1]' many
printf 'one\nNeedle(1)\nthree\n' >src/a.c; echo needle >src/deep/b.h; printf 'caf\351 needle\n' >src/latin.txt
echo needle >.git/config; echo needle >node_modules/m.js; echo needle >'a[1]/c'; echo '-v dash' >./-
mkfifo src/pipe; ln -s src link; truncate -s 33M large
(seq 200000 | tr -d '\n'; echo ' wide') >wide; seq 200000 >numbers
cd many; printf '%0200d\n' $(seq 1000) | xargs touch; echo farthest >z`

func TestSearchIsTheSameWithAnyGrep(t *testing.T) {
	t.Parallel()
	small := rig.NewImageName()
	rig.ImportBusyBox(t, small, "")
	d := rig.Start(t, rig.Options{Config: "profiles: {default: {pool: 0, images: [" + small + "]}}"})
	for name, image := range map[string]string{"GNU": "sandboxd/base", "BusyBox": small} {
		t.Run(name, func(t *testing.T) {
			s := connect(t, d, "mcp", "--image", image)
			s.sh(searchedTree)
			const large = "[files over 32MiB that were not searched: 1]"
			s.gives("search", args{"pattern": "need+le"}, "a[1]/c:1:needle\nsrc/deep/b.h:1:needle\nsrc/latin.txt:1:caf\uFFFD needle\n"+large)
			s.gives("search", args{"pattern": "needle", "glob": "*.{c,h}", "ignore_case": true, "files_only": true}, "src/a.c\nsrc/deep/b.h\n")
			s.gives("search", args{"pattern": "e(1", "literal": true, "path": "link/a.c", "context_lines": 1}, "link/a.c-1-one\nlink/a.c:2:Needle(1)\nlink/a.c-3-three\n")
			s.gives("search", args{"pattern": "needle", "path": "link", "glob": "deep/*"}, "link/deep/b.h:1:needle\n")
			s.gives("search", args{"pattern": "needle", "path": "a[1]"}, "a[1]/c:1:needle\n")
			s.gives("search", args{"pattern": "needle", "path": "node_modules"}, "node_modules/m.js:1:needle\n")
			s.gives("search", args{"pattern": "needle", "glob": ".git/*"}, ".git/config:1:needle\n")
			s.gives("search", args{"pattern": "-v", "path": "-"}, "./-:1:-v dash\n")
			s.gives("search", args{"pattern": "farthest", "path": "many"}, "many/z:1:farthest\n")
			s.gives("search", args{"pattern": "$(id)", "literal": true, "path": "src"}, "[no matches in 3 files]")
			s.sh(`printf 'a\0needle\0\1' >binary`)
			if got := s.works("search", args{"pattern": "needle", "path": "binary"}).text; strings.Contains(got, "\x00") {
				t.Errorf("a search gave binary data: %q", got)
			}
			s.fails("search", args{"pattern": `x\d+`}, "write [0-9]")
			s.works("search", args{"pattern": `x\\d\(?:`, "path": "src"}, "no matches")
			s.sh(`printf '\357\273\277first\r\nsecond\tline\r\n\r\n' >windows`)
			for pattern, line := range map[string]string{"^first$": "1", `^(none|second\tline)$`: "2", "^$": "3"} {
				s.works("search", args{"pattern": pattern, "path": "windows"}, "windows:"+line+":")
			}
			s.gives("search", args{"pattern": "needle", "glob": "src/deep/"}, "src/deep/b.h:1:needle\n")
			s.fails("search", args{"pattern": "needle", "glob": "!*.c"}, "cannot leave files out")
			s.fails("search", args{"pattern": "a[", "path": "src"}, "grep: ")
			s.fails("search", args{"pattern": "a", "path": "absent"}, "file_not_found")
			for _, r := range []reply{
				s.works("search", args{"pattern": "wide", "path": "wide"}, "wide:1:12345", "[the line goes on]"),
				s.works("search", args{"pattern": ".", "path": "numbers"}, "numbers:1:1\n", "there is more"),
			} {
				if len(r.text) > 33<<10 {
					t.Errorf("a reply has %d bytes: %.100s", len(r.text), r.text)
				}
			}
		})
	}
}
