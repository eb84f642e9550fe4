//go:build integration

package workspace_test

import (
	"fmt"
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestArchives(t *testing.T) {
	t.Parallel()
	newBench(t, api.Spec{Limits: api.Limits{WorkspaceBytes: 16 << 20}}).each(
		repositoryArrivesCleanAndComesBack, everyCommonTarUnpacks, sparseFilesAndSpecialFilesFromGNUTar,
		damagedArchivesAreRefused, failedUploadLeavesOldFilesWhole, abandonedDownloadsFreeTheirTurn)
}

func repositoryArrivesCleanAndComesBack(t *testing.T, b bench) {
	source, back := repository(t), t.TempDir()
	for range 2 { // the second replaces git's read-only objects
		_, err := b.Upload(b.ctx, b.box.ID, source, "p/q/")
		rig.Check(t, err)
		b.box.Want("cd p/q; git status --porcelain; readlink cur; ./run.sh", "v2\nran")
	}
	_, err := b.Download(b.ctx, b.box.ID, "p/q", back)
	rig.Check(t, err)
	want(t, "the download", onHost(t, back, survey+"; git status --porcelain"), onHost(t, source, survey))
	b.box.Want("cd p/q && echo x >>README && touch ../new && git status --short 2>&1; find .. ! -user sandbox", "M README")

	byTar := t.TempDir()
	extract := exec.Command("tar", "-x", "-C", byTar)
	extract.Stdin = strings.NewReader(b.wantRaw("GET", b.route("/archive?path=p/q"), "", 200))
	rig.Output(t, extract)
	b.box.Want("cd p/q; "+survey, strings.TrimSpace(onHost(t, byTar, survey)))
}

func everyCommonTarUnpacks(t *testing.T, b bench) {
	rig.NeedTool(t, "tar", "python3", "gzip")
	source := repository(t)
	const python = `python3 -c 'import sys, tarfile
with tarfile.open(fileobj=sys.stdout.buffer, mode="%s") as t: t.add(".")'`
	for name, script := range map[string]string{
		"gnu": "tar -c .", "gnu.gz": "tar -cz .", "posix": "tar -c --format=posix .", "twice": "tar -c . ./README",
		"python": fmt.Sprintf(python, "w|"), "python.gz": fmt.Sprintf(python, "w|gz"),
		"git": "git archive HEAD", "git.gz": "git archive --format=tar.gz HEAD",
		"padded.gz":  "tar -cz .; head -c 5000 /dev/zero",
		"members.gz": "git archive HEAD | head -c 3000 | gzip; git archive HEAD | tail -c +3001 | gzip",
	} {
		b.wantRaw("PUT", b.route("/archive?path=made/"+name), onHost(t, source, script), 200, `"skipped":[]`)
		b.box.Want("cd made/"+name+"; "+survey, strings.TrimSpace(onHost(t, source, survey)))
	}
}

func sparseFilesAndSpecialFilesFromGNUTar(t *testing.T, b bench) {
	archive := onHost(t, t.TempDir(), "truncate -s 1M holes; echo end >>holes; mkfifo q; touch s; chmod 4755 s; touch -d @1000000000 s; tar -cS holes q s")
	unpacked, err := b.WriteArchive(b.ctx, b.box.ID, "special", strings.NewReader(archive))
	rig.Check(t, err)
	want(t, "the report", unpacked, api.Unpacked{Entries: 2, Skipped: []string{"q"}})
	b.box.Want("cd special; wc -c <holes; tail -c 4 holes; stat -c '%a %Y' s", "1048580\nend\n755 1000000000")
}

func damagedArchivesAreRefused(t *testing.T, b bench) {
	whole := tarOf(t, "a", noiseText(1024), "b", "two")
	zipped := onHost(t, t.TempDir(), "seq 9999 >n; tar -cz n")
	b.box.Out("mkdir damaged; ln -s /tmp damaged/out")
	for name, archive := range map[string]string{
		"empty": "", "text": "hello", "noise": noiseText(4096), "cut in a header": whole[:100], "cut in a file": whole[:1000],
		"cut between entries": whole[:1536], "cut in padding": whole[:2100], "bad header": "X" + whole[1:],
		"cut gzip": zipped[:len(zipped)/2], "gzip with no trailer": zipped[:len(zipped)-8], "gzip magic alone": zipped[:2],
		"bad gzip checksum": zipped[:len(zipped)-8] + "XXXX" + zipped[len(zipped)-4:],
		"climbing":          tarOf(t, "../escaped", "x"), "through a link": tarOf(t, "out/escaped", "x"),
	} {
		t.Run(name, func(t *testing.T) {
			_, err := b.WriteArchive(b.ctx, b.box.ID, "damaged", strings.NewReader(archive))
			rig.WantError(t, err, api.CodeInvalidArchive)
		})
	}
	b.box.Want("find /workspace /tmp -name escaped", "")
	_, err := b.WriteArchive(b.ctx, b.box.ID, "/usr/x", strings.NewReader(whole))
	rig.WantError(t, err, api.CodePermissionDenied, "read-only")
}

func failedUploadLeavesOldFilesWhole(t *testing.T, b bench) {
	b.put("kept/file", "old")
	archive := tarOf(t, "file", noiseText(20<<20))
	upload := func(archive io.Reader) error {
		_, err := b.WriteArchive(b.ctx, b.box.ID, "kept", archive)
		return err
	}
	rig.WantError(t, upload(strings.NewReader(archive)), api.CodeNoSpace, "kept/file")
	b.box.Want("ls -A kept; cat kept/file", "file\nold")
	if halfSent(t, archive, upload)() == nil {
		t.Error("the cut upload succeeded")
	}
	rig.Eventually(t, "only the old file is left", func() bool { return b.box.Out("ls -A kept; head -c 9 kept/file") == "file\nold" })
}

func abandonedDownloadsFreeTheirTurn(t *testing.T, b bench) {
	b.box.Out("mkdir /tmp/huge; truncate -s 1T /tmp/huge/sparse")
	for range 5 {
		archive, err := b.ReadArchive(b.ctx, b.box.ID, "/tmp/huge")
		rig.Check(t, err)
		rig.Check(t, archive.Close())
	}
	b.wantRaw("PUT", b.route("/archive"), tarOf(t, "/after", "x"), 200, `"entries":1`)
	want(t, "the file", b.get("after"), "x")
}
