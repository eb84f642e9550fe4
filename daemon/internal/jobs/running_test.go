package jobs_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/fake"
	"github.com/sandboxd/sandboxd/daemon/internal/jobs"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/service/servicetest"
)

const kinds = servicetest.NoPool + `kinds:
  sleep: {command: [sleep], positionals: [int], grace: 1s}
  noise: {command: [noise], positionals: [int], max_log: 128k}
  hold: {command: [sleep, "3000", "{input}"]}
`

type daemon struct {
	*servicetest.Daemon
	t *testing.T
}

func start(t *testing.T, options servicetest.Options) daemon {
	options.Config = kinds + options.Config
	return daemon{servicetest.Start(t, options), t}
}

// submit returns once the daemon has done all that it can without time passing.
func (d daemon) submit(as policy.Principal, spec api.JobSpec) *jobs.Job {
	d.t.Helper()
	accepted, err := d.Jobs.Submit(d.t.Context(), as, spec)
	if err != nil {
		d.t.Fatal(err)
	}
	synctest.Wait()
	return d.find(as, accepted.ID)
}

func (d daemon) find(as policy.Principal, ref string) *jobs.Job {
	found, _ := d.Jobs.Find(as, ref) // nil stands for not_found
	return found
}

func (d daemon) want(j *jobs.Job, state api.JobState) {
	d.t.Helper()
	if got := d.Jobs.Describe(j); got.State != state {
		d.t.Fatalf("the job is %s (%s), want %s", got.State, got.Reason, state)
	}
}

func sleep(name, seconds string, after ...string) api.JobSpec {
	return api.JobSpec{Kind: "sleep", Name: name, Args: []string{seconds}, After: after}
}

func TestAKindsSlotIsHeldUntilItsLastJobsProcessesAreDead(t *testing.T) {
	for name, end := range map[string]func(daemon, *jobs.Job){
		"cancelled": func(d daemon, j *jobs.Job) {
			ctx, cancel := context.WithTimeout(d.t.Context(), 3*time.Second) // its grace, and the two seconds that are promised
			defer cancel()
			if err := d.Jobs.Cancel(ctx, j); err != nil {
				d.t.Errorf("Cancel() = %v", err)
			}
		},
		"exited": func(daemon, *jobs.Job) { time.Sleep(time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			servicetest.InBubble(t, func(t *testing.T) {
				d, user := start(t, servicetest.Options{}), policy.User(1000)
				first := d.submit(user, sleep("", "60"))
				next := d.submit(user, sleep("", "3000"))
				d.want(first, api.JobRunning)
				d.Engine.Container(d.Jobs.Describe(first).SandboxID).Linger()
				resume := d.Engine.Stall(fake.Remove)

				end(d, first)
				time.Sleep(8 * time.Second)

				d.want(next, api.JobQueued)
				d.want(d.submit(user, api.JobSpec{Kind: "hold"}), api.JobRunning)
				resume()
				synctest.Wait()
				d.want(next, api.JobRunning)
			})
		})
	}
}

func TestAtTheQuotaEachJobStartsWhenTheOneAheadHasFinished(t *testing.T) {
	servicetest.InBubble(t, func(t *testing.T) {
		d, user := start(t, servicetest.Options{Config: "quotas: {sandboxes: 1}"}), policy.User(1000)
		queued := []*jobs.Job{d.submit(user, sleep("", "10")), d.submit(user, sleep("", "10")), d.submit(user, api.JobSpec{Kind: "hold"})}
		time.Sleep(5 * time.Second)

		for i, running := range queued {
			d.want(running, api.JobRunning)
			for _, earlier := range queued[:i] {
				d.want(earlier, api.JobSucceeded)
			}
			for _, later := range queued[i+1:] {
				d.want(later, api.JobQueued)
			}
			time.Sleep(10 * time.Second)
		}
	})
}

func TestOnlyAJobThatWasLostBeforeItRanGivesUpItsName(t *testing.T) {
	servicetest.InBubble(t, func(t *testing.T) {
		d, user := start(t, servicetest.Options{}), policy.User(1000)
		restart := func(config string) {
			if err := d.Stop(); err != nil {
				t.Fatal(err)
			}
			d = start(t, servicetest.Options{Dir: d.Dir, Config: config})
		}
		d.submit(user, sleep("running", "3000"))
		lost := d.submit(user, sleep("queued", "0"))
		d.submit(user, sleep("waiting", "0", "queued"))
		if err := d.Jobs.Cancel(t.Context(), d.submit(user, sleep("cancelled", "0"))); err != nil {
			t.Fatal(err)
		}
		restart("")
		time.Sleep(time.Hour)

		again := d.submit(user, sleep("queued", "0"))
		waiting := d.submit(user, sleep("waiting", "0", "queued"))

		time.Sleep(time.Second)
		d.want(waiting, api.JobSucceeded)
		d.want(d.find(user, lost.ID), api.JobLost)
		for _, name := range []string{"running", "cancelled", "queued"} {
			if _, err := d.Jobs.Submit(t.Context(), user, sleep(name, "0")); api.CodeOf(err) != api.CodeConflict {
				t.Errorf("%s: Submit() = %v, want conflict", name, err)
			}
		}
		restart("retention: 30m")
		synctest.Wait()
		if named := d.find(user, "queued"); d.find(user, lost.ID) != nil || named == nil || named.ID != again.ID {
			t.Errorf("once the lost job is due to be pruned, the name leads to %+v", named)
		}
	})
}

func TestQueuedInputsCountAgainstTheirTenantsBudget(t *testing.T) {
	servicetest.InBubble(t, func(t *testing.T) {
		d, ann := start(t, servicetest.Options{Config: "quotas: {buffers_per_tenant: 32m}"}), policy.User(1000).ForTenant("ann")
		d.submit(policy.User(1), api.JobSpec{Kind: "hold"})
		spec := api.JobSpec{Kind: "hold", Input: json.RawMessage(`"` + strings.Repeat("a", 3<<20) + `"`)}
		var last *jobs.Job
		for range 10 {
			last = d.submit(ann, spec)
		}

		_, err := d.Jobs.Submit(t.Context(), ann, spec)

		if api.CodeOf(err) != api.CodeQuotaExceeded {
			t.Errorf("Submit() = %v, want quota_exceeded", err)
		}
		d.submit(ann.ForTenant("ben"), spec)
		if err := d.Jobs.Cancel(t.Context(), last); err != nil {
			t.Fatal(err)
		}
		d.submit(ann, spec)
	})
}

func TestPastTheCapOnAllLogsTheUserWhoHoldsMostLosesFirst(t *testing.T) {
	servicetest.InBubble(t, func(t *testing.T) {
		d := start(t, servicetest.Options{Config: "quotas: {job_logs: 450000}"})
		modest, wordy := policy.User(1), policy.User(2)
		run := func(as policy.Principal) *jobs.Job {
			return d.submit(as, api.JobSpec{Kind: "noise", Args: []string{"50000"}}) // to each of two streams
		}
		all := []*jobs.Job{run(modest), run(modest)}
		for _, tenant := range []string{"a", "b", "c", "d"} { // more tenants gain it nothing
			time.Sleep(time.Second)
			all = append(all, run(wordy.ForTenant(tenant)))
		}

		time.Sleep(time.Minute)

		for i, want := range []bool{true, true, false, false, true, true} {
			if kept := d.find(modest.AsAdmin(), all[i].ID) != nil; kept != want {
				t.Errorf("job %d: kept = %v", i, kept)
			}
		}
	})
}
