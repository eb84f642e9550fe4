//go:build bench

package bench_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/integration/rig"
)

const (
	diskPool = `
quotas: {sandboxes_per_user: 128, memory: 256GiB, disk_floor: 16MiB}
profiles: {default: {pool: %d, images: [sandboxd/toolchains], limits: {disk: 10GiB}, disk_quota: policed, allow_root: true, user: root}}`
)

// idleRoot returns a container as people run one to work in: root, with Docker's own capabilities and a writable layer.
func (p plainDocker) idleRoot(image string) (id string) {
	created, err := p.ContainerCreate(p.b.Context(), &container.Config{Image: image, Cmd: []string{"sleep", "3600"}, User: "0:0"}, &container.HostConfig{
		NetworkMode: "none", Resources: container.Resources{Memory: 1 << 30, MemorySwap: 1 << 30, NanoCPUs: 1e9, PidsLimit: new(int64(256))},
	}, nil, nil, "")
	rig.Check(p.b, err)
	p.b.Cleanup(func() { p.remove(created.ID) })
	rig.Check(p.b, p.ContainerStart(p.b.Context(), created.ID, container.StartOptions{}))
	return created.ID
}

const makeSources = `cd /root; python3 - <<'END'
import io, os, tarfile
with tarfile.open("files.tar", "w") as archive:
    for i in range(20000):
        entry = tarfile.TarInfo(f"{i // 200}/{i}")
        entry.size = 2000
        archive.addfile(entry, io.BytesIO(b"x" * entry.size))
os.mkdir("src")
for i in range(40):
    with open(f"src/{i}.c", "w") as source:
        source.write("#include <stdio.h>\n#include <stdlib.h>\n")
        source.writelines(f'int f{i}_{j}(int n) {{ int s = 0; while (n--) s += n * {j}; return printf("%d", s); }}\n' for j in range(20))
with open("src/Makefile", "w") as rules:
    rules.write("all.so: $(patsubst %.c,%.o,$(wildcard *.c))\n\tcc -shared -o $@ $^\nCFLAGS = -O2 -fPIC\n")
END`

func BenchmarkDiskWork(b *testing.B) {
	const image = "sandboxd/toolchains"
	docker, d := newPlainDocker(b), rig.Start(b, rig.Options{Config: fmt.Sprintf(diskPool, 0)})
	id, box := docker.idleRoot(image), d.Box(api.Spec{Image: image})
	defer box.Delete() // removing all those files can take longer than a stop waits
	inDocker := func(script string) { docker.exec(id, nil, "bash", "-ec", script) }
	inOurs := func(script string) { box.Out("set -e; " + script) }
	inDocker(makeSources)
	inOurs(makeSources)
	for _, work := range []struct{ name, before, script string }{
		{"Unpacking 20,000 files", "mkdir -p /root/out; sync", "tar -xf /root/files.tar -C $(mktemp -dp /root/out)"},
		{"A C build of 40 files", "rm -f /root/src/*.o", "make -sC /root/src"},
	} {
		once := func(run func(string)) func() samples {
			return func() samples {
				run(work.before)
				return samples{timed(func() { run(work.script) })}
			}
		}
		taken := alternate(7, once(inOurs), once(inDocker))
		within(work.name+", as root on a disk", taken[0], "The same through Docker's exec API", taken[1], 1.1)
	}
}

func BenchmarkDiskRun(b *testing.B) {
	docker, d := newPlainDocker(b), rig.Start(b, rig.Options{Config: fmt.Sprintf(diskPool, 4)})
	settle(b, d, 4)
	taken := alternate(50, func() samples {
		defer settle(b, d, 4)
		return samples{timed(func() { runTrue(b, d) })}
	}, func() samples {
		var id string
		defer func() { docker.remove(id) }()
		return samples{timed(func() { id = docker.runTrue() })}
	})
	faster("`run` of `true`, warm, as root on a disk", taken[0], dockerRun, taken[1], 50)
}

// The overshoot is read off the host's filesystem, a thousand times a second.
func BenchmarkDiskOvershoot(b *testing.B) {
	const limit = 256 << 20
	d := rig.Start(b, rig.Options{Config: fmt.Sprintf(diskPool, 0)})
	if d.DiskQuota() != api.QuotaPoliced {
		b.Skip("this host's quotas are hard")
	}
	dataRoot := rig.Docker(b, "info", "--format", "{{.DockerRootDir}}")
	used := func() int64 {
		var filesystem unix.Statfs_t
		rig.Check(b, unix.Statfs(dataRoot, &filesystem))
		return int64(filesystem.Blocks-filesystem.Bfree)*filesystem.Bsize + int64(filesystem.Files-filesystem.Ffree)*link.FileBytes
	}
	var worst int64
	var worstWay string
	for way, script := range rig.WaysToFillADisk(16 * limit) {
		for range 3 {
			box := d.Box(api.Spec{Limits: api.Limits{DiskBytes: limit, CPUs: 2}})
			before, peak := used(), int64(0)
			_, err := d.StartProcess(b.Context(), box.ID, api.ProcessSpec{Command: api.Command{Shell: script}})
			rig.Check(b, err)
			// Until the space comes back.
			for now := before; peak-before < limit/2 || now > peak-limit/4; now = used() {
				peak = max(peak, now)
				time.Sleep(time.Millisecond)
			}
			box.AwaitGone(api.EndDiskExceeded)
			if peak-before-limit > worst {
				worst, worstWay = peak-before-limit, way
			}
		}
	}
	row("The worst overshoot of a policed disk of 256 MiB, by "+worstWay, fmt.Sprintf("%d MiB", worst>>20), "", "", "", "", true)
}

func BenchmarkDiskIdle(b *testing.B) {
	d := rig.Start(b, rig.Options{Config: fmt.Sprintf(diskPool, 0)})
	createMany(b, d, 100)
	time.Sleep(15 * time.Second) // until each has been counted for its command
	atMost("100 idle sandboxes with policed disks: CPU of the daemon, the agents and the meter", idleCPU(b, d), 2, "% of a core")
}
