//go:build bench

// Package bench_test measures sandboxd beside a baseline, through the socket,
// and prints one table. Each benchmark chooses its own number of rounds.
package bench_test

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/integration/rig"
)

// table gathers the rows of all benchmarks, which run one after another.
var table []string

func TestMain(m *testing.M) {
	status := rig.Main(m)
	fmt.Print("\n| Work | sandboxd: p50, p99 | Baseline | Baseline: p50, p99 | Ratio of p50s | Target |\n|---|---|---|---|---|---|\n", strings.Join(table, ""))
	os.Exit(status)
}

type samples []time.Duration

func (s samples) percentile(p float64) time.Duration {
	return slices.Sorted(slices.Values(s))[int(math.Ceil(p*float64(len(s))))-1]
}

func (s samples) median() time.Duration { return s.percentile(0.5) }

func short(d time.Duration) string {
	if d >= 999*time.Millisecond {
		return fmt.Sprintf("%.3g s", d.Seconds())
	}
	return fmt.Sprintf("%.3g ms", d.Seconds()*1000)
}

func (s samples) String() string { return short(s.median()) + ", " + short(s.percentile(0.99)) }

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

// repeat times work, after one round that is not counted.
func repeat(rounds int, work func()) (taken samples) {
	work()
	for range rounds {
		taken = append(taken, timed(work))
	}
	return taken
}

// alternate gathers what each measure returns, in turns, so that a change in the machine's speed falls on all.
func alternate(turns int, measures ...func() samples) []samples {
	taken := make([]samples, len(measures))
	for range turns {
		for i, measure := range measures {
			taken[i] = append(taken[i], measure()...)
		}
	}
	return taken
}

func rounds(count int, work func()) func() samples {
	return func() samples { return repeat(count, work) }
}

func row(work string, ours any, baseline string, theirs any, ratio, target string, met bool) {
	if !met {
		target += ": **missed**"
	}
	table = append(table, fmt.Sprintf("| %s | %v | %s | %v | %s | %s |\n", work, ours, baseline, theirs, ratio, target))
}

// faster adds a row whose target is to be at least that many times faster than the baseline.
func faster(work string, ours samples, baseline string, theirs samples, times float64) {
	ratio := float64(theirs.median()) / float64(ours.median())
	row(work, ours, baseline, theirs, fmt.Sprintf("%.3g× faster", ratio), fmt.Sprintf("≥ %v×", times), ratio >= times)
}

// within adds a row whose target is to take at most that many times as long as the baseline.
func within(work string, ours samples, baseline string, theirs samples, times float64) {
	ratio := float64(ours.median()) / float64(theirs.median())
	row(work, ours, baseline, theirs, fmt.Sprintf("%.3g× the time", ratio), fmt.Sprintf("≤ %v×", times), ratio <= times)
}

// share adds a row that shows how much of our time goes to a part of the work.
func share(work string, ours samples, part string, taken samples) {
	row(work, ours, "A part of it: "+part, taken, fmt.Sprintf("%.0f%% of the time", 100*float64(taken.median())/float64(ours.median())), "", true)
}

// atMost adds a row for a figure that has no baseline.
func atMost(work string, value, most float64, unit string) {
	row(work, fmt.Sprintf("%.3g %s", value, unit), "", "", "", fmt.Sprintf("≤ %v %s", most, unit), value <= most)
}
