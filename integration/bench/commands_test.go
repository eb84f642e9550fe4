//go:build bench

package bench_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/integration/rig"
)

const (
	defaultPool = "profiles: {default: {pool: 4}}"
	dockerRun   = "Docker's create, start and wait"
)

func execTrue(b *testing.B, box rig.Box) func() {
	return func() { rig.WantExit(b, box.Exec(api.Command{Argv: []string{"true"}}), 0) }
}

// wallTime is the time from a command's start to its end, as the agent took it.
func wallTime(usage api.Usage) time.Duration {
	return time.Duration(usage.WallSeconds * float64(time.Second))
}

// runTrue returns the command's wallTime.
func runTrue(b *testing.B, d *rig.Daemon) time.Duration {
	result, err := d.Run(b.Context(), api.Run{Command: api.Command{Argv: []string{"true"}}})
	rig.Check(b, err)
	rig.WantExit(b, result, 0)
	return wallTime(result.Usage)
}

// settle waits until the daemon has nothing left to remove, and that many in its pool.
func settle(b *testing.B, d *rig.Daemon, pooled int) {
	rig.Eventually(b, "the daemon is at rest", func() bool {
		_, metrics := d.Raw("GET", "/metrics", "")
		return strings.Contains(metrics, `{state="stopping"} 0`) && strings.Contains(metrics, fmt.Sprintf("{state=\"pooled\"} %d\n", pooled))
	})
}

func BenchmarkExec(b *testing.B) {
	docker := newPlainDocker(b)
	d := rig.Start(b, rig.Options{})
	id, box := docker.idle(1<<30), d.Box(api.Spec{})
	taken := alternate(10,
		rounds(100, execTrue(b, box)),
		rounds(10, func() { docker.exec(id, nil, "true") }),
		rounds(100, func() { rig.Check(b, exec.Command("/bin/true").Run()) }),
		rounds(100, func() {
			_, err := d.Stat(b.Context(), box.ID, ".")
			rig.Check(b, err)
		}),
		func() (wall samples) {
			for range 100 {
				wall = append(wall, wallTime(box.Exec(api.Command{Argv: []string{"true"}}).Usage))
			}
			return wall
		})
	faster("`exec` of `true`", taken[0], "Docker's exec API", taken[1], 30)
	within("`exec` of `true`", taken[0], "`fork` and `exec` on the host", taken[2], 2)
	share("`exec` of `true`", taken[0], "a trip to the agent and back, as in `stat`", taken[3])
	share("`exec` of `true`", taken[0], "from the agent's `fork` to the exit", taken[4])
}

func BenchmarkRun(b *testing.B) {
	docker, warm, cold := newPlainDocker(b), rig.Start(b, rig.Options{Config: defaultPool}), rig.Start(b, rig.Options{})
	once := func(d *rig.Daemon, pooled int) func() samples {
		settle(b, d, pooled)
		return func() samples {
			defer settle(b, d, pooled)
			return samples{timed(func() { runTrue(b, d) })}
		}
	}
	bare := newBareEngine(b, cold)
	taken := alternate(100, once(warm, 4), once(cold, 0), func() samples {
		var id string
		defer func() { docker.remove(id) }()
		return samples{timed(func() { id = docker.runTrue() })}
	}, func() samples {
		var end func()
		defer func() { end() }()
		return samples{timed(func() { _, end = bare.launch() })}
	})
	faster("`run` of `true`, warm", taken[0], dockerRun, taken[2], 50)
	faster("`run` of `true`, cold", taken[1], dockerRun, taken[2], 2.7)
	share("`run` of `true`, cold", taken[1], "Docker starting our container", taken[3])
}

func BenchmarkPoolRunsDry(b *testing.B) {
	const requests = 40
	d := rig.Start(b, rig.Options{Config: defaultPool})
	for rate := 3; ; rate++ {
		settle(b, d, 4)
		ticker := time.NewTicker(time.Second / time.Duration(rate))
		for range requests {
			<-ticker.C
			runTrue(b, d)
		}
		ticker.Stop()
		for _, event := range d.Logged(api.EventSandboxCreated) {
			var created struct{ Warm bool }
			if rig.Check(b, json.Unmarshal(event.Data, &created)); !created.Warm {
				row("The steady rate of `run` at which a pool of 4 runs dry", fmt.Sprintf("%d a second", rate), "", "", "", "", true)
				return
			}
		}
	}
}

// The daemon has no switch that skips attestation, so this takes a cold start's steps itself.
func BenchmarkAttestation(b *testing.B) {
	ctx, docker, bare := b.Context(), newPlainDocker(b), newBareEngine(b, rig.Start(b, rig.Options{}))
	var checking, starting samples
	for range 50 {
		began := time.Now()
		container, end := bare.launch()
		launch := time.Since(began)
		var err error
		report := timed(func() { _, err = container.Link().Setup(ctx, containers.NewSetup(bare.policy, containers.Image{})) })
		rig.Check(b, err)
		// Start has read Docker's record too, while the agent started. Counting it whole is an upper bound.
		record := timed(func() { _, err = docker.ContainerInspect(ctx, container.ID()) })
		rig.Check(b, err)
		checking, starting = append(checking, report+record), append(starting, launch-record)
		end()
	}
	within("Gathering an attestation's evidence", checking, "The rest of a cold start", starting, 0.1)
}
