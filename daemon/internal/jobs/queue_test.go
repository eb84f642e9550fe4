package jobs

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/registry"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
	"github.com/sandboxd/sandboxd/daemon/internal/store/storetest"
	"github.com/sandboxd/sandboxd/daemon/internal/templates"
)

type emptyEngine struct{ containers.Engine }

func (emptyEngine) PrivatePaths() []string { return nil }

func (emptyEngine) Describe() containers.Description { return containers.Description{Width: 1} }

func (emptyEngine) List(context.Context) ([]containers.Listed, error) { return nil, nil }

// open returns a queue that nothing maintains, so its jobs stay queued.
func open(t *testing.T, dir string) (*Queue, error) {
	loaded, configErr := config.Parse("kinds: {k: {command: [x, '{input}']}}")
	records, registryErr := registry.Open(filepath.Join(t.TempDir(), "registry.db"))
	log, eventsErr := events.Open(filepath.Join(t.TempDir(), "events.db"), func(events.Entry) {})
	saved, templatesErr := templates.Open(t.TempDir(), templates.Options{})
	check(t, configErr, registryErr, eventsErr, templatesErr)
	t.Cleanup(func() { check(t, records.Close(), log.Close(), saved.Close()) })
	current := func() *config.Config { return loaded }
	manager, err := sandboxes.New(sandboxes.Options{Engine: emptyEngine{}, Templates: saved, Registry: records, Events: log, Config: current, Log: logrus.New()})
	check(t, err, manager.Sweep(t.Context()))
	budget := fair.NewBudget(func() fair.Limits { return fair.Limits{All: 8 << 30, User: 2 << 30, Tenant: 1 << 30} })
	q, err := Open(Options{StateDir: dir, Sandboxes: manager, Events: log, Budget: budget, Config: current})
	if err == nil {
		t.Cleanup(func() { _ = q.Close() })
	}
	return q, err
}

func mustOpen(t *testing.T, dir string) *Queue {
	q, err := open(t, dir)
	check(t, err)
	return q
}

func everything(q *Queue, pageSize int) (all []api.Job) {
	query := Query{Match: func(*api.Job) bool { return true }, Limit: pageSize}
	for {
		page, next := q.List(policy.User(0).AsAdmin(), query)
		if all, query.After = append(all, page...), next; next == 0 {
			return all
		}
	}
}

func stored(t *testing.T, version string, jobs map[string]string) (dir string) {
	path := storetest.Write(t, map[string]map[string]string{"meta": {"version": version}, "jobs": jobs})
	check(t, os.Rename(path, filepath.Dir(path)+"/jobs.db"))
	return filepath.Dir(path)
}

func TestVersionOneIsStillRead(t *testing.T) {
	const finished = `{"id":"job-00000000000000aa","name":"nightly","kind":"report","state":"failed","reason":"exited with 3","uid":1000,"tenant":"ann",` +
		`"labels":{"a":"b"},"waiting_on":[],"created_at":"2026-01-02T03:04:05Z","started_at":"2026-01-02T03:04:06Z","finished_at":"2026-01-02T03:04:07Z",` +
		`"sandbox_id":"sb-00000000000000aa","result":{"outcome":"exited","exit_code":3,"stdout_bytes":3,"stdout_truncated":true}}`
	dir := stored(t, "1", map[string]string{
		"0000000000000009": finished,
		"000000000000000a": `{"id":"job-00000000000000bb","kind":"report","state":"running","uid":1000,"started_at":"2026-01-02T03:04:08Z"}`,
	})
	check(t, os.Mkdir(dir+"/job-logs", 0o700), os.WriteFile(dir+"/job-logs/job-00000000000000aa.log", []byte("no\n"), 0o600),
		os.WriteFile(dir+"/job-logs/job-00000000000000cc.log", nil, 0o600))
	q := mustOpen(t, dir)

	j, err := q.Find(policy.User(1000).ForTenant("ann"), "nightly")
	check(t, err)
	job := q.Describe(j)
	encoded, _ := json.Marshal(job)
	if head, _, _ := strings.Cut(finished, `"result"`); !strings.HasPrefix(string(encoded), head) || *job.Result.ExitCode != 3 || job.Result.Stdout != "no\n" || job.Result.StdoutTruncated {
		t.Errorf("the finished job = %s", encoded)
	}
	if all := everything(q, 1); len(all) != 2 || all[1].State != api.JobLost || all[1].FinishedAt == nil {
		t.Errorf("jobs = %+v", all)
	}
	if logs, _ := os.ReadDir(dir + "/job-logs"); len(logs) != 1 {
		t.Errorf("logs = %v, want none without a job", logs)
	}
}

func TestAnotherVersionOrADamagedRecordIsRefused(t *testing.T) {
	for want, dir := range map[string]string{
		"upgrade sandboxd": stored(t, "2", nil), "move it away": stored(t, "1", map[string]string{"0000000000000001": `{"id": "../x", "state": "queued"}`}),
	} {
		if _, err := open(t, dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
}

func TestOfConcurrentSubmitsWithOneNameOneWins(t *testing.T) {
	q := mustOpen(t, t.TempDir())
	var all sync.WaitGroup
	for i := range 200 {
		all.Go(func() {
			if _, err := q.Submit(t.Context(), policy.User(0), api.JobSpec{Kind: "k", Name: fmt.Sprint(i % 50)}); err != nil && api.CodeOf(err) != api.CodeConflict {
				t.Error(err)
			}
		})
	}
	all.Wait()

	if jobs := everything(q, 7); len(jobs) != 50 || q.Stats().Queued != 50 {
		t.Errorf("%d jobs are listed, and %+v counted", len(jobs), q.Stats())
	}
}

func TestAJobThatCannotBeStoredIsRefusedAndForgotten(t *testing.T) {
	q := mustOpen(t, t.TempDir())
	check(t, q.records.db.Close())

	for range 2 { // not a conflict the second time
		if _, err := q.Submit(t.Context(), policy.User(0), api.JobSpec{Kind: "k", Name: "a"}); api.CodeOf(err) != api.CodeStoreUnavailable {
			t.Errorf("error = %v", err)
		}
	}
	if len(everything(q, 10)) != 0 || q.Stats() != (Stats{}) {
		t.Errorf("the queue holds %+v", q.Stats())
	}
}

func TestAJobWhoseStartCannotBeStoredIsQueuedAgain(t *testing.T) {
	q := mustOpen(t, t.TempDir())
	_, err := q.Submit(t.Context(), policy.User(0), api.JobSpec{Kind: "k"})
	check(t, err, q.records.db.Close())

	err = q.markRunning(t.Context(), q.order[0])

	if job := q.Describe(q.order[0]); !temporary(err) || job.State != api.JobQueued || job.StartedAt != nil || q.Stats() != (Stats{Queued: 1}) {
		t.Errorf("error = %v, the job = %+v, and the counts = %+v", err, job, q.Stats())
	}
}

func TestAJobWaitsForAllInItsAfterAndIsSkippedByAny(t *testing.T) {
	q := mustOpen(t, t.TempDir())
	submit := func(name string, after ...string) *Job {
		_, err := q.Submit(t.Context(), policy.User(0), api.JobSpec{Kind: "k", Name: name, After: after})
		j, findErr := q.Find(policy.User(0), name)
		check(t, err, findErr)
		return j
	}
	a, b := submit("a"), submit("b")
	both, last := submit("both", "a", "b"), submit("last", "both", "b")

	q.mu.Lock()
	q.finish(a, api.JobSucceeded, "")
	q.mu.Unlock()
	if job := q.Describe(both); fmt.Sprint(job.WaitingOn) != "["+b.ID+"]" || both.work.lane != nil {
		t.Errorf("after one of two, the job = %+v", job)
	}
	check(t, q.Cancel(t.Context(), b))
	if q.Describe(both).State != api.JobSkipped || q.Describe(last).State != api.JobSkipped || q.Stats() != (Stats{}) || len(q.lanes["k"]) != 0 {
		t.Errorf("jobs = %+v", everything(q, 10))
	}
}

func TestOneTenantCannotFillItsUsersQueueNorOneUserAnothers(t *testing.T) {
	q := mustOpen(t, t.TempDir())
	input := json.RawMessage(`"` + strings.Repeat("a", maxInputBytes-2) + `"`)
	fill := func(caller policy.Principal) (taken int) {
		for ; ; taken++ {
			if _, err := q.Submit(t.Context(), caller, api.JobSpec{Kind: "k", Input: input}); api.CodeOf(err) == api.CodeQuotaExceeded {
				return taken
			} else if err != nil {
				t.Fatal(err)
			}
		}
	}

	if got := fmt.Sprint(fill(policy.User(0).ForTenant("ann")), fill(policy.User(0)), fill(policy.User(0).ForTenant("ben")), fill(policy.User(1).ForTenant("ann"))); got != "16 48 0 16" {
		t.Errorf("the queue took %s jobs", got)
	}
	check(t, q.Cancel(t.Context(), q.order[0]))
	if taken := fill(policy.User(0).ForTenant("ben")); taken != 1 {
		t.Errorf("a cancel made room for %d", taken)
	}
	q.held[owner{UID: 2}] = usage{jobs: maxQueued - 1}
	if taken := fill(policy.User(2)); taken != 1 {
		t.Errorf("one short of the count, the queue took %d", taken)
	}
}

func TestPruningGoesByAgeAndByEachUsersCaps(t *testing.T) {
	began := time.Now()
	var finished []*Job
	add := func(uid uint32, logBytes int64) *Job {
		j := newJob(0, api.Job{UID: uid, FinishedAt: new(began.Add(time.Duration(len(finished))))})
		j.logBytes.Store(logBytes)
		finished = append(finished, j)
		return j
	}
	old, _, wordy, _, first := add(1, 0), add(1, 0), add(2, 1), add(2, maxKeptLogBytes), add(3, 0)
	for range maxKept {
		add(3, 0)
	}

	if doomed := outdated(finished, nil, began.Add(1), caps{}); len(doomed) != 3 || !doomed[old] || !doomed[wordy] || !doomed[first] {
		t.Errorf("%d jobs are pruned, want the oldest of each user", len(doomed))
	}
}

func TestPruningTakesFromTheTenantThatHoldsMost(t *testing.T) {
	began, quarter := time.Now(), strings.Repeat("a", maxKeptBytes/4-wordBytes)
	for name, test := range map[string]struct {
		room int
		grow func(*Job)
	}{
		"count":  {maxKept, func(*Job) {}},
		"logs":   {4, func(j *Job) { j.logBytes.Store(maxKeptLogBytes / 4) }},
		"labels": {4, func(j *Job) { j.record.WaitingOn = []string{quarter} }},
	} {
		var finished []*Job
		for i, tenant := range slices.Concat([]string{"", "ann"}, slices.Repeat([]string{"ben"}, test.room), []string{"cat"}) {
			j := newJob(0, api.Job{Tenant: tenant, FinishedAt: new(began.Add(time.Duration(i)))})
			test.grow(j)
			finished = append(finished, j)
		}

		if doomed := outdated(finished, nil, began, caps{}); len(doomed) != 3 || !doomed[finished[2]] || !doomed[finished[3]] || !doomed[finished[4]] {
			t.Errorf("%s: %d jobs are pruned, want ben's first three", name, len(doomed))
		}
	}
}

func TestALogKeepsBothEndsAndCountsWhatItLeavesOut(t *testing.T) {
	const limit = 128 << 10
	q := mustOpen(t, t.TempDir())
	for _, size := range []int{0, 1, limit - gapBytes, limit - gapBytes + 1, 1 << 20} {
		j, output := newJob(0, api.Job{ID: newID()}), strings.Repeat("a\xff", size)[:size]
		writer := q.logs.writer(j, limit)
		for rest := output; rest != ""; rest = rest[min(len(rest), 999):] {
			writer.sink(api.Stdout, []byte(rest[:min(len(rest), 999)]))
		}
		var log strings.Builder
		check(t, writer.close(), q.ReadLog(t.Context(), j, 0, false, &log))

		want := output
		if head := limit - tailBytes - gapBytes; size > head+tailBytes {
			want = fmt.Sprintf("%s\n[sandboxd: the log is past max_log; %d bytes are left out here]\n%s", output[:head], size-head-tailBytes, output[size-tailBytes:])
		}
		if log.String() != want || log.Len() > limit {
			t.Errorf("%d bytes gave a log of %d, want %d", size, log.Len(), len(want))
		}
	}
}

func TestARunningJobsLogCountsAgainstItsOwnerAndIsSpared(t *testing.T) {
	job := func(uid uint32, logBytes int64) *Job {
		j := newJob(0, api.Job{UID: uid, FinishedAt: now()})
		j.logBytes.Store(logBytes)
		return j
	}
	others, own, running := job(1, 30), job(2, 10), job(2, 100)

	if doomed := outdated([]*Job{others, own}, []*Job{running}, time.Time{}, caps{logBytes: 100}); len(doomed) != 1 || !doomed[own] {
		t.Errorf("doomed = %v, want only %p", doomed, own)
	}
	if doomed := outdated([]*Job{others, own, running}, nil, time.Time{}, caps{jobs: 2}); len(doomed) != 1 || !doomed[own] {
		t.Errorf("by count, doomed = %v, want only %p", doomed, own)
	}
}

func TestALostJobKeepsItsNameIfTheNextCannotBeStored(t *testing.T) {
	q := mustOpen(t, stored(t, "1", map[string]string{"0000000000000001": `{"id":"job-00000000000000aa","name":"a","kind":"k","state":"queued"}`}))
	check(t, q.records.flush(), q.records.db.Close())

	_, err := q.Submit(t.Context(), policy.User(0), api.JobSpec{Kind: "k", Name: "a"})

	if j, findErr := q.Find(policy.User(0), "a"); api.CodeOf(err) != api.CodeStoreUnavailable || findErr != nil || j.ID != "job-00000000000000aa" {
		t.Errorf("Submit() = %v, and Find() = %v, %v", err, j, findErr)
	}
}
