//go:build integration

package jobs_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestAfterAKillEveryAcceptedJobIsInATrueStateAndNoneRanTwice(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	d, q := start(t, rig.Options{Config: config("sh: concurrency: 3, " + shell + ", " + p.keys(true))})
	// The fourth holds the queue's tail back, however slowly it is submitted.
	var ids []string
	for i := range 100 {
		script, after := fmt.Sprintf("echo %d >>ran; echo log %[1]d", i), []string(nil)
		if i == 3 {
			script += "; sleep 999"
		} else if i >= 50 {
			after = ids[3:4]
		}
		ids = append(ids, q.script("sh", script, after...))
	}
	q.awaitOutput(ids[3])
	q.want(ids[0], api.JobSucceeded)
	q.want(ids[4], api.JobSucceeded)
	var submitters sync.WaitGroup
	var late sync.Map
	underWay := make(chan struct{}, 4)
	for range cap(underWay) {
		submitters.Go(func() {
			for first := true; ; first = false {
				job, err := q.SubmitJob(t.Context(), api.JobSpec{Kind: "sh", Args: []string{"true"}, After: ids[3:4]})
				if first {
					underWay <- struct{}{}
				}
				if err != nil {
					return
				}
				late.Store(job.ID, true)
			}
		})
	}
	for range cap(underWay) {
		<-underWay
	}
	before := q.all()

	d.Kill()
	submitters.Wait()
	d.Launch()

	q.want(q.script("sh", "true"), api.JobSucceeded) // anything resumed would have gone before this
	after, ran := q.all(), strings.Fields(p.read("ran"))
	for i, id := range ids {
		job, times := after[i], len(slices.DeleteFunc(slices.Clone(ran), func(word string) bool { return word != fmt.Sprint(i) }))
		switch {
		case job.ID != id || times > 1:
		case job.State == api.JobSucceeded && times == 1 && q.log(id) == fmt.Sprintf("log %d\n", i):
			continue
		case job.State == api.JobLost && !before[i].State.Finished() && (times == 0 || job.StartedAt != nil):
			continue
		}
		t.Errorf("job %d was %s, ran %d times, and is %+v", i, before[i].State, times, job)
	}
	for id := range late.Range {
		q.want(id.(string), api.JobLost, "queued")
	}
	if q.want(ids[3], api.JobLost, "running"); q.log(ids[3]) != "log 3\n" {
		t.Errorf("the lost job's log = %q", q.log(ids[3]))
	}
	d.AwaitNoContainers()
}

func TestAStopLosesWhatADrainWouldHaveWaitedFor(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	d, q := start(t, rig.Options{Config: config("sh: " + shell + ", " + p.keys(false))})
	running := q.script("sh", "echo up; sleep 999")
	waiting := q.script("sh", "true", running)
	q.awaitOutput(running)
	d.Stop()
	d.Launch()
	q.want(running, api.JobLost, "running")
	q.want(waiting, api.JobLost, "queued")
	q.want(q.script("sh", "true", waiting), api.JobSkipped, "lost")

	first := q.script("sh", "until test -e go; do sleep 0.05; done")
	last := q.script("sh", "true", first)
	if state, err := d.Drain(t.Context()); err != nil || state.Jobs != 2 {
		t.Fatalf("Drain() = %+v, %v", state, err)
	}
	_, err := q.SubmitJob(t.Context(), api.JobSpec{Kind: "sh"})
	rig.WantError(t, err, api.CodeDraining)
	p.write(t, "go", "")
	rig.Output(t, d.Ctl("drain", "--wait"))
	d.Kill()
	d.Launch()
	q.want(last, api.JobSucceeded)
}
