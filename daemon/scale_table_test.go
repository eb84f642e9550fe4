//go:build bench

package daemon

import (
	"fmt"
	"os"
	"slices"
	"text/tabwriter"
	"time"
)

type times []time.Duration

func median(t times) time.Duration { return slices.Sorted(slices.Values(t))[len(t)/2] }

func percentile99(t times) time.Duration { return slices.Sorted(slices.Values(t))[len(t)*99/100] }

// mean takes in the few requests that meet a collection.
func mean(t times) (sum time.Duration) {
	for _, one := range t {
		sum += one
	}
	return sum / time.Duration(len(t))
}

// beside gives a statistic, and its ratio to the same one of base.
func (t times) beside(base times, statistic func(times) time.Duration) string {
	return fmt.Sprintf("%d µs, %.2f×", statistic(t).Microseconds(), float64(statistic(t))/float64(statistic(base)))
}

func printStages(stages []stage) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	row := func(title string, cell func(stage) string) {
		fmt.Fprint(table, title)
		for _, s := range stages {
			fmt.Fprint(table, "\t", cell(s))
		}
		fmt.Fprintln(table)
	}
	first := stages[0]
	row("Sandboxes", func(s stage) string { return fmt.Sprint(s.size) })
	row("Memory", func(s stage) string { return fmt.Sprintf("%.1f MiB", float64(s.bytes)/(1<<20)) })
	row("Memory for each", func(s stage) string { return fmt.Sprintf("%d KiB", s.bytes/s.size>>10) })
	row("Goroutines", func(s stage) string { return fmt.Sprint(s.goroutines) })
	row("Idle CPU, of one core", func(s stage) string { return fmt.Sprintf("%.1f%%", 100*s.idleCores) })
	row("exec by id", func(s stage) string { return s.byID.beside(first.byID, median) })
	row("exec by name", func(s stage) string { return s.byName.beside(first.byName, median) })
	row("exec by id, mean", func(s stage) string { return s.byID.beside(first.byID, mean) })
	row("exec by id, 99th percentile", func(s stage) string { return s.byID.beside(first.byID, percentile99) })
	row("Create", func(s stage) string { return s.create.beside(first.create, median) })
	row("Delete", func(s stage) string { return s.delete.beside(first.delete, median) })
	row("A page of a listing", func(s stage) string { return s.list.beside(first.list, median) })
	_ = table.Flush()
}
