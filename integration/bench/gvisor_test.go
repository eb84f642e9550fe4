//go:build bench

package bench_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/cgroup"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// forEachGVisor runs a benchmark on Debian 12's release and on Debian 13's.
func forEachGVisor(b *testing.B, run func(b *testing.B, runtime string, docker plainDocker)) {
	for _, runtime := range []string{"runsc", "runsc-13"} {
		b.Run(runtime, func(b *testing.B) {
			docker := newPlainDocker(b)
			info, err := docker.Info(b.Context())
			rig.Check(b, err)
			if _, found := info.Runtimes[runtime]; !found {
				b.Skipf("needs the runtime %s", runtime)
			}
			docker.runtime = runtime
			run(b, runtime, docker)
		})
	}
}

// startWithBoth has the runtime in its default profile, and runc in another.
func startWithBoth(b *testing.B, runtime string, pool int) *rig.Daemon {
	return rig.Start(b, rig.Options{Config: fmt.Sprintf(`profiles:
  default: {pool: %d, runtime: %s, images: [sandboxd/toolchains]}
  runc: {pool: 0, runtime: runc, images: [sandboxd/toolchains]}`, pool, runtime)})
}

func costs(work string, ours, onRunc samples) {
	row(work, ours, "Under runc", onRunc, fmt.Sprintf("%.3g× the time", float64(ours.median())/float64(onRunc.median())), "", true)
}

func BenchmarkGVisorExec(b *testing.B) {
	forEachGVisor(b, func(b *testing.B, runtime string, docker plainDocker) {
		d := startWithBoth(b, runtime, 0)
		id := docker.idle(1 << 30)
		taken := alternate(5,
			rounds(40, execTrue(b, d.Box(api.Spec{}))),
			rounds(6, func() { docker.exec(id, nil, "true") }),
			rounds(40, execTrue(b, d.Box(api.Spec{Profile: "runc"}))))
		faster(runtime+": `exec` of `true`", taken[0], "Docker's exec API, with that runtime", taken[1], 5)
		costs(runtime+": `exec` of `true`", taken[0], taken[2])
	})
}

func BenchmarkGVisorRun(b *testing.B) {
	forEachGVisor(b, func(b *testing.B, runtime string, docker plainDocker) {
		d := startWithBoth(b, runtime, 2)
		settle(b, d, 2)
		var inside samples
		taken := alternate(31, func() samples {
			defer settle(b, d, 2)
			return samples{timed(func() { inside = append(inside, runTrue(b, d)) })}
		}, func() samples {
			var id string
			defer func() { docker.remove(id) }()
			return samples{timed(func() { id = docker.runTrue() })}
		})
		faster(runtime+": `run` of `true`, warm", taken[0], dockerRun+", with that runtime", taken[1], 30)
		share := fmt.Sprintf("%.0f%% of the time", 100*float64(inside.median())/float64(taken[0].median()))
		row(runtime+": that command, from its start to its end in the sandbox", inside, "The whole `run`", taken[0], share, "", true)
	})
}

func BenchmarkGVisorBuild(b *testing.B) {
	const write = `for i in $(seq 10); do
		printf '#include <stdio.h>\n#include <stdlib.h>\nint f%d(int n){int s=0;while(n--)s+=printf("%%d",rand());return s;}\n' $i >f$i.c
	done; echo 'int main(){}' >main.c`
	forEachGVisor(b, func(b *testing.B, runtime string, _ plainDocker) {
		d := startWithBoth(b, runtime, 0)
		build := func(profile string) func() samples {
			box := d.Box(api.Spec{Profile: profile, Image: "sandboxd/toolchains"})
			box.Out(write)
			return rounds(1, func() { box.Out("gcc -O2 *.c && ./a.out") })
		}
		taken := alternate(3, build("default"), build("runc"))
		costs(runtime+": a C build of 11 small files", taken[0], taken[1])
	})
}

func BenchmarkGVisorIdle(b *testing.B) {
	const quiet = 5 * time.Second
	forEachGVisor(b, func(b *testing.B, runtime string, _ plainDocker) {
		d := startWithBoth(b, runtime, 0)
		var gauges []*cgroup.Gauges
		for _, profile := range []string{"default", "runc"} {
			box := d.Box(api.Spec{Profile: profile})
			execTrue(b, box)()
			membership, err := os.ReadFile("/proc/" + rig.Docker(b, "inspect", "--format", "{{.State.Pid}}", box.ContainerID) + "/cgroup")
			rig.Check(b, err)
			gauges = append(gauges, cgroup.Of(string(membership)).Open())
			defer gauges[len(gauges)-1].Close()
		}
		time.Sleep(time.Second)
		before := []api.SandboxUsage{gauges[0].Usage(), gauges[1].Usage()}
		time.Sleep(quiet)
		figures := func(i int) string {
			now := gauges[i].Usage()
			return fmt.Sprintf("%d MiB, %.2f%% of a core", now.MemoryBytes>>20, 100*(now.CPUSeconds-before[i].CPUSeconds)/quiet.Seconds())
		}
		row(runtime+": an idle sandbox's cgroup", figures(0), "Under runc", figures(1), "", "", true)
	})
}
