//go:build bench

package bench_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

const callers = 4

// perRun is the time for all callers' runs, until nothing is left to do, over their number.
func perRun(each int, run, finish func()) func() samples {
	return func() samples {
		finish()
		return samples{timed(func() {
			var group sync.WaitGroup
			for range callers {
				group.Go(func() { repeat(each-1, run) })
			}
			group.Wait()
			finish()
		}) / time.Duration(callers*each)}
	}
}

func sustained(work string, ours, theirs samples, times float64) {
	rate := func(s samples) string { return fmt.Sprintf("%.3g a second", 1/s.median().Seconds()) }
	ratio := float64(theirs.median()) / float64(ours.median())
	row(work, rate(ours), "Docker's create, start, wait and remove", rate(theirs), fmt.Sprintf("%.3g× the rate", ratio), fmt.Sprintf("≥ %v×", times), ratio >= times)
}

func BenchmarkSustainedRun(b *testing.B) {
	docker := newPlainDocker(b)
	d := rig.Start(b, rig.Options{Config: defaultPool})
	reusing := rig.Start(b, rig.Options{Config: "profiles: {default: {pool: 4, reuse: owner}}"})
	bare := newBareEngine(b, d)
	taken := alternate(3,
		perRun(15, func() { docker.remove(docker.runTrue()) }, func() {}),
		perRun(500, func() { runTrue(b, reusing) }, func() { settle(b, reusing, 4) }),
		perRun(15, func() { runTrue(b, d) }, func() { settle(b, d, 4) }),
		perRun(15, func() {
			_, end := bare.launch()
			end()
		}, func() {}))
	sustained("Sustained `run`, 4 callers, with reuse", taken[1], taken[0], 50)
	sustained("Sustained `run`, 4 callers, no reuse", taken[2], taken[0], 2)
	share("Sustained `run`, no reuse, time for each", taken[2], "Docker starting and removing our container", taken[3])
}

// third times the third of three pieces of work, a second apart. It needs a daemon that has not seen their like.
func third(work func()) samples {
	for range 2 {
		work()
		time.Sleep(time.Second)
	}
	return samples{timed(work)}
}

func BenchmarkThirdRun(b *testing.B) {
	docker := newPlainDocker(b)
	d := rig.Start(b, rig.Options{Config: defaultPool})
	unusual := api.Limits{MemoryBytes: 300 << 20, Pids: 100}
	taken := alternate(15, func() samples {
		d.Stop() // it forgets the demand
		d.Launch()
		settle(b, d, 4)
		defer settle(b, d, 4)
		return third(func() {
			result, err := d.Run(b.Context(), api.Run{Command: api.Command{Argv: []string{"true"}}, Sandbox: api.Spec{Limits: unusual}})
			rig.Check(b, err)
			rig.WantExit(b, result, 0)
		})
	}, func() samples {
		var id string
		defer func() { docker.remove(id) }()
		time.Sleep(time.Second)
		return samples{timed(func() { id = docker.runTrue() })}
	})
	faster("The third `run` with the same unusual limits, a second apart", taken[0], dockerRun, taken[1], 50)
}

func BenchmarkThirdCell(b *testing.B) {
	const content = "print(1+1)"
	needOnHost(b, hostPython+"=python3")
	d := rig.Start(b, rig.Options{Config: defaultPool})
	taken := alternate(15, func() samples {
		d.Stop() // it forgets the demand
		d.Launch()
		settle(b, d, 4)
		defer settle(b, d, 4)
		return third(func() {
			result, err := d.RunCell(b.Context(), api.CellRun{Cell: api.Cell{Content: content}})
			wantSuccess(b, result, err)
		})
	}, func() samples {
		time.Sleep(time.Second)
		return samples{timed(onHost(b, content))}
	})
	within("The third one-off cell on the default profile, a second apart", taken[0], "`python3 -I -c` on the host", taken[1], 0.5)
}

func BenchmarkLargeInput(b *testing.B) {
	d := rig.Start(b, rig.Options{})
	box := d.Box(api.Spec{Limits: api.Limits{MemoryBytes: 4 << 30}})
	file, err := os.Create(filepath.Join(b.TempDir(), "large"))
	rig.Check(b, err)
	defer file.Close()
	_, err = io.CopyN(file, rand.Reader, 512<<20)
	rig.Check(b, err)
	rig.Check(b, file.Sync())
	send := func(args ...string) func() samples {
		return func() samples {
			box.Out("rm -f f")
			_, err := file.Seek(0, io.SeekStart)
			rig.Check(b, err)
			command := d.Ctl(args...)
			command.Stdin = file
			defer box.Want("stat -c %s f", fmt.Sprint(512<<20))
			return samples{timed(func() { rig.Output(b, command) })}
		}
	}
	taken := alternate(10, send("exec", "-i", box.ID, "--", "sh", "-c", "cat >f"), send("cp", file.Name(), box.ID+":f"))
	within("512 MiB through `sandboxctl exec -i` and `cat`", taken[0], "The same by `sandboxctl cp`", taken[1], 1.5)
}

// This has no reuse, so that the line stays long while the second user is measured.
func BenchmarkWaitingRuns(b *testing.B) {
	const runs = 1000
	rig.NeedRoot(b)
	d := rig.Start(b, rig.Options{Config: "quotas: {sandboxes: 8}\n" + defaultPool})
	patient := api.Run{Command: api.Command{Argv: []string{"true"}}, Sandbox: api.Spec{WaitSeconds: 3600}}
	var flood sync.WaitGroup
	var ended, failed atomic.Int64
	for range runs {
		flood.Go(func() {
			defer ended.Add(1)
			if result, err := d.Run(b.Context(), patient); err != nil || result.Outcome != api.OutcomeExited {
				failed.Add(1)
			}
		})
	}
	second := d.As(61000, 61000)
	rig.Eventually(b, "the line has formed", func() bool { return ended.Load() >= 20 })
	sent := map[string]time.Time{}
	for range 20 {
		began := time.Now()
		result, err := second.Run(b.Context(), patient)
		rig.Check(b, err)
		rig.WantExit(b, result, 0)
		sent[result.SandboxID] = began
	}
	flood.Wait()

	// A sandbox is created at the moment that it leaves the line, and they are listed in that order.
	all, err := d.List(b.Context(), client.ListOptions{All: true})
	rig.Check(b, err)
	var most int
	for i, sandbox := range all {
		if began, isSeconds := sent[sandbox.ID]; isSeconds {
			first := slices.IndexFunc(all, func(other api.Sandbox) bool { return !other.CreatedAt.Before(began) })
			most = max(most, i-first)
		}
	}
	if len(all) != runs+len(sent) {
		b.Fatalf("%d sandboxes are listed", len(all))
	}
	atMost("1,000 runs at once against a quota of 8: those that fail", float64(failed.Load()), 0, "runs")
	atMost("Of those, the most that are let in while a second user's run waits", float64(most), 4, "runs")
}
