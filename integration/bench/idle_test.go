//go:build bench

package bench_test

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// fields returns the words that follow the last marker in a file, or none if there is no such file.
func fields(path, marker string) []string {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil
	}
	return strings.Fields(string(text[strings.LastIndex(string(text), marker)+len(marker):]))
}

func number(b *testing.B, text string) (value float64) {
	_, err := fmt.Sscan(text, &value)
	rig.Check(b, err)
	return value
}

func cpuSeconds(b *testing.B, pids []string) (total float64) {
	for _, pid := range pids {
		stat := fields("/proc/"+pid+"/stat", ")")
		total += (number(b, stat[11]) + number(b, stat[12])) / 100
	}
	return total
}

// hostMebibytes is what the host cannot give to others: this counts the kernel's memory and Docker's too.
func hostMebibytes(b *testing.B) float64 {
	return (number(b, fields("/proc/meminfo", "MemTotal:")[0]) - number(b, fields("/proc/meminfo", "MemAvailable:")[0])) / 1024
}

func createMany(b *testing.B, d *rig.Daemon, count int) {
	var creates sync.WaitGroup
	for range 4 {
		creates.Go(func() {
			for range count / 4 {
				execTrue(b, d.Box(api.Spec{}))()
			}
		})
	}
	creates.Wait()
}

// deleteAll is for more sandboxes than Docker removes in the time that a stop allows.
func deleteAll(b *testing.B, d *rig.Daemon) {
	all, err := d.List(b.Context(), client.ListOptions{})
	rig.Check(b, err)
	for _, sandbox := range all {
		_, err := d.Delete(b.Context(), sandbox.ID)
		rig.Check(b, err)
	}
}

// idleCPU is the percentage of a core that the daemon and the first processes of its containers use.
func idleCPU(b *testing.B, d *rig.Daemon) float64 {
	const quiet = 30 * time.Second
	agents := strings.Fields(rig.Docker(b, append([]string{"inspect", "--format", "{{.State.Pid}}"}, d.Containers()...)...))
	ours := append(agents, fmt.Sprint(d.Pid()))
	used := cpuSeconds(b, ours)
	time.Sleep(quiet)
	return 100 * (cpuSeconds(b, ours) - used) / quiet.Seconds()
}

func BenchmarkIdleSandboxes(b *testing.B) {
	const count = 1000
	d := rig.Start(b, rig.Options{Config: "{quotas: {sandboxes: 1024, sandboxes_per_user: 1024, memory: 1024GiB}, profiles: {default: {pool: 0}}}"})
	execs := execTrue(b, d.Box(api.Spec{}))
	alone, before := repeat(3000, execs), hostMebibytes(b)
	createMany(b, d, count)
	atMost("1,000 idle sandboxes: CPU of the daemon and the agents", idleCPU(b, d), 2, "% of a core")
	atMost("1,000 idle sandboxes: host memory for each", (hostMebibytes(b)-before)/count, 5, "MiB")
	atMost("1,000 idle sandboxes: the daemon's memory", float64(d.Memory("VmRSS"))/(1<<20), 250, "MiB")
	within("`exec` of `true` beside 1,000 idle sandboxes", repeat(3000, execs), "With none", alone, 1.2)
	deleteAll(b, d)
}

func BenchmarkKill(b *testing.B) {
	d := rig.Start(b, rig.Options{})
	for range 20 {
		d.Box(api.Spec{})
	}
	containers := d.Containers()
	agents := strings.Fields(rig.Docker(b, append([]string{"inspect", "--format", "{{.State.Pid}}"}, containers...)...))
	all, err := d.List(b.Context(), client.ListOptions{})
	rig.Check(b, err)
	for _, sandbox := range all {
		_, err := d.StartProcess(b.Context(), sandbox.ID, api.ProcessSpec{Command: api.Command{Shell: "while :; do :; done"}})
		rig.Check(b, err)
	}
	atMost("`kill -9` of the daemon, until 20 busy sandboxes are dead", timed(func() {
		d.Kill()
		for _, pid := range agents { // the kernel ends PID 1 last
			rig.Eventually(b, "the sandbox is dead", func() bool {
				stat := fields("/proc/"+pid+"/stat", ")")
				return len(stat) == 0 || stat[0] == "Z" && stat[17] == "1" // with no other thread left
			})
		}
	}).Seconds(), 2, "s")
	d.Launch()
}
