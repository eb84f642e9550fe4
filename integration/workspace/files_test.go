//go:build integration

package workspace_test

import (
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"io"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestFiles(t *testing.T) {
	t.Parallel()
	newBench(t, api.Spec{Limits: api.Limits{WorkspaceBytes: 32 << 20}}).each(
		everyWritablePlaceIsSharedWithCommands, contentSurvivesExactly, namesAreNeverInterpreted, writesKeepModesAndFollowLinks,
		eachFaultHasItsOwnCode, readsAreBounded, beneathHoldsAgainstLinks, failedPutLeavesTheOldFile, putsPassEachOther,
		deleteNeverFollowsALink, listPagesThroughOddNames, globMatchesAsAShellWould, longNamesEndAPageEarly)
}

func everyWritablePlaceIsSharedWithCommands(t *testing.T, b bench) {
	for _, dir := range []string{"/workspace", "/tmp", "/home/sandbox", "/dev/shm"} {
		b.put(dir+"/a.txt", "in")
		b.box.Want("cd "+dir+"; cat a.txt; echo out >b.txt", "in")
		want(t, dir+"/b.txt", b.get(dir+"/b.txt"), "out\n")
	}
	for _, name := range []string{"/etc/a.txt", "/usr/new/a.txt", "/a.txt"} {
		rig.WantError(t, b.tryPut(name, "x"), api.CodePermissionDenied, name, "read-only")
	}
	rig.WantError(t, b.tryPut("/etc/passwd", "x"), api.CodePermissionDenied, "/etc/passwd")
}

func contentSurvivesExactly(t *testing.T, b bench) {
	for _, content := range []string{"", "\uFEFFa\r\nb", noiseText(4096), noiseText(200 << 10)} {
		b.put("exact", content)
		b.box.Want("sha256sum <exact", fmt.Sprintf("%x  -", sha256.Sum256([]byte(content))))
		want(t, "the file", b.get("exact"), content)
	}
	b.wantRaw("PUT", b.route("/files?path=raw/x&mode=0600"), "a=b&c", 200, `"path":"/workspace/raw/x"`, `"mode":"0600"`, `"size":5`)
	want(t, "the body", b.wantRaw("GET", b.route("/files?path=raw/x"), "", 200), "a=b&c")
	b.box.Want(strings.Repeat("n=$((n+1))\n", 28000)+"echo $n", "28000") // 300 KiB
}

func namesAreNeverInterpreted(t *testing.T, b bench) {
	for _, name := range []string{"a b", "line\nbreak", "$(touch x)", "-rf", "%2F+&#?", "日本語", `'"\`, "*", strings.Repeat("n", 255)} {
		b.put("names/"+name, name)
		want(t, "the file", b.get("names/"+name), name)
		entry, err := b.Stat(b.ctx, b.box.ID, "names/"+name)
		rig.Check(t, err)
		want(t, "the name", entry.Name, name)
	}
}

func writesKeepModesAndFollowLinks(t *testing.T, b bench) {
	_, err := b.WriteFile(b.ctx, b.box.ID, "m/n/run", "0750", strings.NewReader("one"))
	rig.Check(t, err)
	b.box.Out("ln -s n/run m/link; ln -s n/new m/dangling")
	b.put("m/link", "two")
	b.put("m/dangling", "three")
	b.box.Want("stat -c '%U %a' m m/n m/n/run m/n/new; cat m/n/run m/n/new", "sandbox 755\nsandbox 755\nsandbox 750\nsandbox 644\ntwothree")
	entry, err := b.Stat(b.ctx, b.box.ID, "m/link")
	rig.Check(t, err)
	want(t, "the link", []any{entry.Type, entry.Target, entry.Path}, []any{api.EntrySymlink, "n/run", "/workspace/m/link"})
}

func eachFaultHasItsOwnCode(_ *testing.T, b bench) {
	b.box.Out("mkdir -p f/dir/x; cd f; mkfifo fifo; ln -s loop loop; echo x >file; echo x >secret; chmod 0 secret")
	for request, code := range map[string]api.Code{
		"GET files?path=f/missing":                       api.CodeFileNotFound,
		"GET stat?path=f/missing":                        api.CodeFileNotFound,
		"GET list?path=f/missing":                        api.CodeFileNotFound,
		"GET archive?path=f/missing":                     api.CodeFileNotFound,
		"DELETE files?path=f/missing&recursive=true":     api.CodeFileNotFound,
		"GET files?path=f/dir":                           api.CodeIsDirectory,
		"PUT files?path=f/dir":                           api.CodeIsDirectory,
		"PUT files?path=f/new/":                          api.CodeIsDirectory,
		"DELETE files?path=f/dir":                        api.CodeIsDirectory,
		"GET files?path=f/fifo":                          api.CodeNotRegularFile,
		"PUT files?path=f/fifo":                          api.CodeNotRegularFile,
		"GET files?path=/dev/zero":                       api.CodeNotRegularFile,
		"PUT files?path=/dev/null":                       api.CodeNotRegularFile,
		"GET files?path=f/secret":                        api.CodePermissionDenied,
		"PUT files?path=f/secret":                        api.CodePermissionDenied,
		"GET archive?path=f":                             api.CodePermissionDenied,
		"DELETE files?path=/etc/hosts":                   api.CodePermissionDenied,
		"GET files?path=f/loop":                          api.CodeInvalidPath,
		"PUT files?path=f/loop":                          api.CodeInvalidPath,
		"PUT files?path=f/file/x":                        api.CodeInvalidPath,
		"GET list?path=f/fifo":                           api.CodeInvalidPath,
		"GET archive?path=f/fifo":                        api.CodeInvalidPath,
		"GET files?path=":                                api.CodeInvalidPath,
		"GET files?path=a%00b":                           api.CodeInvalidPath,
		"GET files?path=%ff":                             api.CodeInvalidPath,
		"PUT files?path=" + strings.Repeat("n", 256):     api.CodeInvalidPath,
		"GET stat?path=" + strings.Repeat("n/", 2048):    api.CodeInvalidPath,
		"PUT files?path=f/file&mode=4755":                api.CodeInvalidRequest,
		"GET files?path=f/file&max_bytes=-1":             api.CodeInvalidRequest,
		"GET list?limit=100001":                          api.CodeInvalidRequest,
		"GET glob?pattern=[a":                            api.CodeInvalidRequest,
		"GET glob?pattern=*/../x":                        api.CodeInvalidRequest,
		"GET glob?pattern=" + strings.Repeat("{a,b}", 7): api.CodeInvalidRequest,
	} {
		method, target, _ := strings.Cut(request, " ")
		b.wantRaw(method, b.route("/"+target), "", code.Status(), `"code":"`+string(code)+`"`)
	}
	b.box.Want("cat f/file; test -p f/fifo", "x")
}

func readsAreBounded(t *testing.T, b bench) {
	b.box.Out("truncate -s 1T sparse; printf 12345 >five")
	_, err := b.tryGet("sparse", client.ReadOptions{MaxBytes: 1 << 20})
	problem := rig.WantError(t, err, api.CodeTooLarge, "sparse")
	want(t, "size and limit", []int64{problem.SizeBytes, problem.LimitBytes}, []int64{1 << 40, 1 << 20})
	b.wantRaw("GET", b.route("/files?path=five&max_bytes=5"), "", 200, "12345")
	b.wantRaw("GET", b.route("/files?path=five&max_bytes=4"), "", 413)
	b.wantRaw("GET", b.route("/files?path=five&max_bytes=0"), "", 413)

	// These claim a size of 0.
	rig.WantText(t, b.get("/proc/meminfo"), "MemTotal")
	_, err = b.tryGet("/proc/meminfo", client.ReadOptions{MaxBytes: 10})
	rig.WantError(t, err, api.CodeTooLarge)
	// A pagemap ends early if its process execs, so wait until it has.
	pid := b.box.Out("sleep 600 >/dev/null 2>&1 & until grep -qx sleep /proc/$!/comm; do :; done; echo $!")
	_, err = b.tryGet("/proc/"+pid+"/pagemap", client.ReadOptions{})
	rig.WantError(t, err, rig.ByRuntime(api.CodeTooLarge, api.CodeFileNotFound))

	abandoned, err := b.ReadFile(b.ctx, b.box.ID, "sparse", client.ReadOptions{})
	rig.Check(t, err)
	rig.Check(t, abandoned.Close())
	b.box.Want("rm sparse; echo alive", "alive")
}

func beneathHoldsAgainstLinks(t *testing.T, b bench) {
	b.box.Out("mkdir in in2; echo x | tee in/x in2/x; ln -s x in/near; ln -s ../in2/x in/far; ln -s /etc in/etc")
	content, err := b.tryGet("in/near", client.ReadOptions{Beneath: "in"})
	rig.Check(t, err)
	want(t, "in/near", content, "x\n")
	for _, name := range []string{"in/far", "in/etc/passwd", "in/../in2/x", "in2/x"} {
		_, err := b.tryGet(name, client.ReadOptions{Beneath: "in"})
		rig.WantError(t, err, api.CodeInvalidPath, "leads outside")
	}
}

func failedPutLeavesTheOldFile(t *testing.T, b bench) {
	b.put("kept/file", "old")
	hangUp := halfSent(t, noiseText(16<<20), func(content io.Reader) error {
		_, err := b.WriteFile(b.ctx, b.box.ID, "kept/file", "", content)
		return err
	})
	b.box.Want(rig.ByRuntime("ls -A", "ls")+" kept; cat kept/file", "file\nold") // under gVisor an upload has a hidden name
	if hangUp() == nil {
		t.Error("the cut upload succeeded")
	}
	rig.WantError(t, b.tryPut("kept/file", noiseText(40<<20)), api.CodeNoSpace, "kept/file")
	rig.Eventually(t, "the space is free again", func() bool { return b.tryPut("kept/big", noiseText(28<<20)) == nil })
	b.box.Want("rm kept/big; ls -A kept; cat kept/file", "file\nold")
}

func putsPassEachOther(t *testing.T, b bench) {
	hangUp := halfSent(t, noiseText(2<<20), func(content io.Reader) error {
		_, err := b.WriteFile(b.ctx, b.box.ID, "many/stalled", "", content)
		return err
	})
	putMany := func() {
		content := noiseText(1<<20 + 8)
		var puts errgroup.Group
		for i := range 8 {
			puts.Go(func() error { return b.tryPut(fmt.Sprint("many/", i), content[i:]) })
		}
		rig.Check(t, puts.Wait())
		for i := range 8 {
			b.box.Want(fmt.Sprintf("sha256sum <many/%d; rm many/%[1]d", i), fmt.Sprintf("%x  -", sha256.Sum256([]byte(content[i:]))))
		}
	}
	putMany()
	if hangUp() == nil {
		t.Error("the cut upload succeeded")
	}
	putMany()
	b.box.Want("ls -A many", "")
}

func deleteNeverFollowsALink(t *testing.T, b bench) {
	b.box.Out("mkdir -p d/tree/sub d/safe d/empty; touch d/safe/x d/tree/sub/y; ln -s ../safe d/tree/link; ln -s safe d/link")
	rig.Check(t, b.Remove(b.ctx, b.box.ID, "d/empty", false))
	rig.Check(t, b.Remove(b.ctx, b.box.ID, "d/link", true))
	b.wantRaw("DELETE", b.route("/files?path=d/tree&recursive=true"), "", 204)
	rig.WantError(t, b.Remove(b.ctx, b.box.ID, ".", true), api.CodePermissionDenied)
	b.box.Want("find d", "d\nd/safe\nd/safe/x")
}

func TestGibibytePassesThroughASmallDaemon(t *testing.T) {
	t.Parallel()
	const size = 1 << 30
	b := newBench(t, api.Spec{Limits: api.Limits{MemoryBytes: size + 256<<20, WorkspaceBytes: size + 1<<20}})
	sent, received := crc32.NewIEEE(), crc32.NewIEEE()
	entry, err := b.WriteFile(b.ctx, b.box.ID, "big", "", io.TeeReader(noise(size), sent))
	rig.Check(t, err)
	file, err := b.ReadFile(b.ctx, b.box.ID, "big", client.ReadOptions{})
	rig.Check(t, err)
	defer file.Close()
	n, err := io.Copy(received, file)
	rig.Check(t, err)
	want(t, "the sizes", []int64{entry.Size, n}, []int64{size, size})
	want(t, "the checksum", received.Sum32(), sent.Sum32())
	b.daemon.WantSmall()
}
