//go:build integration

package workspace_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// pages follows a listing over raw HTTP, and counts its pages.
func (b bench) pages(target string) (entries []api.Entry, count int) {
	b.t.Helper()
	for cursor := ""; count == 0 || cursor != ""; count++ {
		var page api.EntryList
		rig.Check(b.t, json.Unmarshal([]byte(b.wantRaw("GET", b.route(target+"&cursor="+cursor), "", 200)), &page))
		entries, cursor = append(entries, page.Entries...), page.NextCursor
	}
	return entries, count
}

func listPagesThroughOddNames(t *testing.T, b bench) {
	b.box.Out(`mkdir -p l/dir l/empty; cd l; touch .dot $'a\nb' $'z\xfe' $'z\xff' dir/deep; ln -s dir link; mkfifo q`)
	wanted := []string{".dot file", "a\nb file", "dir directory", "empty directory", "link symlink", "q other", "z\uFFFD file", "z\uFFFD file"}
	for target, pages := range map[string]int{"/list?path=l&limit=1": 8, "/list?path=l/&limit=4": 2, "/list?path=l": 1, "/glob?pattern=l/*&limit=3": 3} {
		entries, count := b.pages(target)
		var got []string
		for _, entry := range entries {
			got = append(got, entry.Name+" "+string(entry.Type))
			want(t, "the path", entry.Path, "/workspace/l/"+entry.Name)
		}
		want(t, target, got, wanted)
		want(t, target+"'s pages", count, pages)
	}
	b.wantRaw("GET", b.route("/list?path=l/empty"), "", 200, `{"entries":[]}`)
	through, err := b.ReadDir(b.ctx, b.box.ID, "l/link")
	rig.Check(t, err)
	want(t, "the entries through a link", len(through), 1)
}

func globMatchesAsAShellWould(t *testing.T, b bench) {
	b.box.Out(`mkdir -p g/s/t g/$'\xff' 'g/[x]'; cd g; touch a.py .h.py b.go s/t/c.py $'\xff'/d.py '[x]/e'; ln -s . s/loop; ln -s /etc etc`)
	for pattern, wanted := range map[string]string{
		"g/*.py":             ".h.py a.py",
		"./g/?.{py,go}":      "a.py b.go",
		"g/**/*.py":          ".h.py a.py s/t/c.py \uFFFD/d.py",
		"/workspace/g/s/**":  "s/loop s/t s/t/c.py",
		"g/*/":               "[x] s \uFFFD",
		`g/\[x\]/*`:          "[x]/e",
		`g/\[x\]/e`:          "[x]/e",
		"g/s/../a.py":        "a.py",
		"g/**/passwd":        "",
		"g/missing/**/*.txt": "",
	} {
		entries, err := b.Glob(b.ctx, b.box.ID, pattern)
		rig.Check(t, err)
		var got []string
		for _, entry := range entries {
			got = append(got, strings.TrimPrefix(entry.Path, "/workspace/g/"))
		}
		want(t, pattern, strings.Join(got, " "), wanted)
	}
}

func longNamesEndAPageEarly(t *testing.T, b bench) {
	dir := "/tmp" + strings.Repeat("/"+strings.Repeat("d", 250), 15)
	b.box.Out("mkdir -p " + dir + "; cd " + dir + "; seq 5000 | xargs touch")
	entries, count := b.pages("/list?path=" + dir)
	want(t, "entries and pages", []int{len(slices.Compact(entries)), count}, []int{5000, 2})
}
