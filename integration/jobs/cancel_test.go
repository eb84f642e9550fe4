//go:build integration

package jobs_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func wantNothingLeft(t *testing.T, d *rig.Daemon) {
	t.Helper()
	rig.Eventually(t, "every sandbox is gone", func() bool {
		state, err := d.Drain(t.Context())
		return err == nil && state.Sandboxes+state.Jobs == 0
	})
	d.AwaitNoContainers()
	if left, err := os.ReadDir(d.StateDir + "/mounts/links"); err != nil || len(left) > 0 {
		t.Errorf("files are left: %v, %v", left, err)
	}
}

func TestACancelEndsAJobInEveryStateAndLeavesNothing(t *testing.T) {
	t.Parallel()
	p, proxy := newProject(t), rig.NewDockerProxy(t)
	d, q := start(t, rig.Options{DockerHost: proxy.Host, Config: config("sh: grace: 10m, " + shell + ", " + p.keys(true))})

	running := q.script("sh", "trap 'echo tidied; exit 0' TERM; setsid sleep 999 & echo up; wait")
	queued := q.script("sh", "echo queued >>ran")
	dependant := q.script("sh", "echo dependant >>ran", queued)
	q.awaitOutput(running)
	q.wantWaiting(queued, "concurrency")
	if job := q.cancel(queued); job.Result != nil || job.StartedAt != nil || job.SandboxID != "" {
		t.Errorf("the queued job = %+v", job)
	}
	q.want(dependant, api.JobSkipped, queued)
	ended := q.cancel(running)
	if rig.WantExit(t, *ended.Result, 0); ended.Result.Stdout != "up\ntidied\n" {
		t.Errorf("the running job wrote %q", ended.Result.Stdout)
	}
	if again := q.cancel(running); !again.FinishedAt.Equal(*ended.FinishedAt) {
		t.Errorf("a second cancel changed the job to %+v", again)
	}

	for _, call := range []string{"/create", "/start"} {
		reached, resume := make(chan struct{}), make(chan struct{})
		proxy.Use(func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
			if strings.HasSuffix(r.URL.Path, call) {
				close(reached)
				<-resume
			}
			engine.ServeHTTP(w, r)
		})
		starting := q.script("sh", "echo starting >>ran")
		<-reached
		q.cancel(starting) // while Docker has yet to answer
		close(resume)
	}

	if wantNothingLeft(t, d); p.read("ran") != "" {
		t.Errorf("these ran: %s", p.read("ran"))
	}
}

func TestACancelKillsAfterTheGraceWithoutDocker(t *testing.T) {
	t.Parallel()
	const grace = time.Second
	proxy := rig.NewDockerProxy(t)
	d, q := start(t, rig.Options{DockerHost: proxy.Host, Config: config("sh: grace: 1s, " + shell)})
	id := q.script("sh", "trap '' TERM; echo up; sleep 999")
	q.awaitOutput(id)
	resume := proxy.Stall()

	began := time.Now()
	job := q.cancel(id)

	// A wait for Docker would take 8 s at least. The tests on a simulated clock hold the exact promise.
	if took := job.FinishedAt.Sub(began); took < grace || took >= 8*time.Second || job.Result.Outcome == api.OutcomeExited {
		t.Errorf("the cancel took %s, and gave %+v", took, job.Result)
	}
	resume()
	wantNothingLeft(t, d)
}

func TestJobsWaitForADockerThatIsAway(t *testing.T) {
	t.Parallel()
	proxy := rig.NewDockerProxy(t)
	_, q := start(t, rig.Options{DockerHost: proxy.Host, Config: config("ok: command: [true]")})
	proxy.Down()

	id := q.submit(api.JobSpec{Kind: "ok"})

	q.wantWaiting(id, "Docker")
	proxy.Up()
	q.want(id, api.JobSucceeded)
}

// Whichever step of a job's life a cancel lands in, the answer is final and true.
func TestACancelThatRacesWithAJobTellsTheTruth(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	d, q := start(t, rig.Options{Config: config("sh: concurrency: 4, " + shell + ", " + p.keys(true))})
	answers := make([]api.Job, 16)
	var cancels sync.WaitGroup
	for i := range answers {
		id := q.script("sh", fmt.Sprintf("echo ran >>%d", i))
		cancels.Go(func() {
			time.Sleep(time.Duration(i*i) * 4 * time.Millisecond) // only spreads them out
			var err error
			if answers[i], err = q.CancelJob(t.Context(), id); err != nil {
				t.Error(err)
			}
		})
	}
	cancels.Wait()

	wantNothingLeft(t, d)
	for i, job := range q.all() {
		ran := p.read(fmt.Sprint(i))
		truthful := job.State == api.JobSucceeded && ran == "ran\n" || job.State == api.JobCancelled && (job.Result != nil || ran == "")
		if !truthful || job.State != answers[i].State {
			t.Errorf("job %d was said to be %s, wrote %q, and is %+v", i, answers[i].State, ran, job)
		}
	}
}
