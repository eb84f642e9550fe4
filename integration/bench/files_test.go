//go:build bench

package bench_test

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func drain(b *testing.B, content io.ReadCloser, err error) {
	rig.Check(b, err)
	defer content.Close()
	_, err = io.CopyBuffer(struct{ io.Writer }{io.Discard}, content, make([]byte, 256<<10))
	rig.Check(b, err)
}

func BenchmarkLargeFile(b *testing.B) {
	const memory = 4 << 30
	ctx, docker, d := b.Context(), newPlainDocker(b), rig.Start(b, rig.Options{})
	id, box := docker.idle(memory), d.Box(api.Spec{Limits: api.Limits{MemoryBytes: memory}})
	content := make([]byte, 512<<20)
	_, _ = rand.Read(content)

	ours := func() {
		_, err := d.WriteFile(ctx, box.ID, "f", "", bytes.NewReader(content))
		rig.Check(b, err)
	}
	theirs := func() { docker.exec(id, bytes.NewReader(content), "sh", "-c", "cat >/workspace/f") }
	afresh := func(remove, write func()) func() samples {
		return func() samples {
			remove()
			return samples{timed(write)}
		}
	}
	remove := func() { box.Out("rm -f f") }
	taken := alternate(10,
		afresh(remove, func() { box.Out("dd if=/dev/zero of=f bs=512K count=1024 status=none") }),
		afresh(remove, ours),
		afresh(func() { docker.exec(id, nil, "rm", "-f", "/workspace/f") }, theirs))
	faster("512 MiB in", taken[1], "`cat` through Docker's exec API", taken[2], 2)
	share("512 MiB in", taken[1], "`dd` from `/dev/zero` in the sandbox", taken[0])

	taken = alternate(10, rounds(1, ours), rounds(1, theirs))
	faster("512 MiB in, over a file of that size", taken[0], "`cat` through Docker's exec API", taken[1], 2)

	taken = alternate(3,
		rounds(2, func() {
			file, err := d.ReadFile(ctx, box.ID, "f", client.ReadOptions{})
			drain(b, file, err)
		}),
		rounds(2, func() { docker.exec(id, nil, "cat", "/workspace/f") }))
	faster("512 MiB out", taken[0], "`cat` through Docker's exec API", taken[1], 2)
	atMost("The daemon's peak memory during those", float64(d.Memory("VmHWM"))/(1<<20), 100, "MiB")
}

func BenchmarkManyFiles(b *testing.B) {
	ctx, d := b.Context(), rig.Start(b, rig.Options{})
	roundTrip := func(count int) func() samples {
		var archive bytes.Buffer
		out := tar.NewWriter(&archive)
		for i := range count {
			rig.Check(b, out.WriteHeader(&tar.Header{Name: fmt.Sprintf("src/%d/%d.txt", i/100, i), Mode: 0o644, Size: 100}))
			_, _ = out.Write(make([]byte, 100))
		}
		rig.Check(b, out.Close())
		return func() samples {
			box := d.Box(api.Spec{Limits: api.Limits{MemoryBytes: 2 << 30}})
			defer settle(b, d, 0)
			defer d.Delete(ctx, box.ID) //nolint:errcheck // The rig fails on what is left.
			return samples{timed(func() {
				_, err := d.WriteArchive(ctx, box.ID, ".", bytes.NewReader(archive.Bytes()))
				rig.Check(b, err)
				tree, err := d.ReadArchive(ctx, box.ID, ".")
				drain(b, tree, err)
			})}
		}
	}
	taken := alternate(3, roundTrip(100_000), roundTrip(10_000))
	within("100,000 files in and out", taken[0], "10,000 files", taken[1], 12)
}
