//go:build bench

package bench_test

import (
	"sync"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// backlog returns how to time a submit and a listing, with that many jobs waiting for their kind's one slot.
func backlog(b *testing.B, queued int) (submit, list func() samples) {
	const submitters = 50
	d := rig.Start(b, rig.Options{Config: "{profiles: {default: {pool: 0}}, kinds: {wait: {command: [sleep], positionals: [int]}}}"})
	spec := api.JobSpec{Kind: "wait", Args: []string{"3600"}, Labels: map[string]string{"batch": "bench"}}
	var filling sync.WaitGroup
	for range submitters {
		filling.Go(func() {
			for range queued / submitters {
				if _, err := d.SubmitJob(b.Context(), spec); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	filling.Wait()

	submit = rounds(20, func() {
		_, err := d.SubmitJob(b.Context(), spec)
		rig.Check(b, err)
	})
	return submit, func() samples {
		var jobs []api.Job
		var err error
		took := timed(func() { jobs, err = d.Jobs(b.Context(), client.JobOptions{}) })
		if rig.Check(b, err); len(jobs) < queued {
			b.Fatalf("%d of %d jobs are listed", len(jobs), queued)
		}
		return samples{took * 1000 / time.Duration(len(jobs))}
	}
}

func BenchmarkJobQueue(b *testing.B) {
	submitFew, listFew := backlog(b, 1000)
	submitMany, listMany := backlog(b, 10_000)

	listed := alternate(20, listMany, listFew)
	submitted := alternate(10, submitMany, submitFew)

	within("Submit a job, with 10,000 queued", submitted[0], "With 1,000 queued", submitted[1], 1.5)
	within("List all jobs, for each 1,000, with 10,000 queued", listed[0], "With 1,000 queued", listed[1], 1.5)
}
