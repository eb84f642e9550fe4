//go:build integration

package jobs_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestJobsStartOldestFirstAndAFullQuotaHoldsUpNobodyElse(t *testing.T) {
	t.Parallel()
	d, own := start(t, rig.Options{Config: `
quotas: {sandboxes_per_tenant: 1, memory_per_tenant: 1536MiB}
profiles: {default: {pool: 0}, big: {pool: 0, limits: {memory: 2GiB}}}
kinds: {a: {command: [true], concurrency: 2}, b: {command: [true]}, big: {command: [true], profile: big}}`})
	ann, ben := queue{d.WithTenant("ann"), t}, queue{d.WithTenant("ben"), t}
	box, err := ann.Create(t.Context(), api.Spec{})
	rig.Check(t, err)
	var ids []string
	for _, kind := range []string{"a", "a", "b"} {
		ids = append(ids, ann.submit(api.JobSpec{Kind: kind}))
	}

	ben.want(ben.submit(api.JobSpec{Kind: "a"}), api.JobSucceeded)
	ann.wantWaiting(ids[0], "quotas.sandboxes_per_tenant")
	_, err = ann.SubmitJob(t.Context(), api.JobSpec{Kind: "big"})
	rig.WantError(t, err, api.CodeForbidden, "quotas.memory_per_tenant", "never")
	_, err = ann.Delete(t.Context(), box.ID)
	rig.Check(t, err)

	for i := 1; i < len(ids); i++ {
		if earlier, later := own.want(ids[i-1], api.JobSucceeded), own.want(ids[i], api.JobSucceeded); later.StartedAt.Before(*earlier.StartedAt) {
			t.Errorf("job %d started before the one ahead of it", i)
		}
	}
}

func TestAJobThatFailsSaysWhyAndSkipsItsDependants(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.dir += "/absent"
	_, q := start(t, rig.Options{Config: strings.Replace(config(
		"absent: command: [no-such-program]", "slow: command: [sleep, 999], timeout: 100ms",
		"imageless: command: [true], profile: imageless", "homeless: command: [true], "+p.keys(true),
	), "{default:", "{imageless: {image: sandboxd/absent, pool: 0}, default:", 1)})
	first := q.submit(api.JobSpec{Kind: "slow", Name: "first"})
	second := q.submit(api.JobSpec{Kind: "slow", After: []string{"first", first}})
	third := q.submit(api.JobSpec{Kind: "slow", After: []string{second}})

	q.want(q.submit(api.JobSpec{Kind: "absent"}), api.JobFailed, `"absent"`, "no-such-program", "sandboxd/base")
	q.want(q.submit(api.JobSpec{Kind: "imageless"}), api.JobFailed, "sandboxd/absent is not on this host")
	q.want(q.submit(api.JobSpec{Kind: "homeless"}), api.JobFailed, p.dir)
	rig.WantOutcome(t, *q.want("first", api.JobFailed).Result, api.OutcomeTimedOut)
	q.want(second, api.JobSkipped, first, "failed")
	q.want(third, api.JobSkipped, second, "skipped")
	_, err := q.SubmitJob(t.Context(), api.JobSpec{Kind: "slow", Name: "first"})
	rig.WantError(t, err, api.CodeConflict, first)
}

func TestAJobsOwnerCanRunNothingElseInItsSandboxOrProfile(t *testing.T) {
	t.Parallel()
	const profile = "profiles: {default: {pool: 0, jobs_only: true}}\n"
	d, q := start(t, rig.Options{Config: profile + "kinds: {sh: {" + shell + "}}"})
	id := q.script("sh", "echo up; sleep 999")
	waiting := q.script("sh", "true")
	q.awaitOutput(id)
	sandbox := q.get(id).SandboxID

	_, err := d.Create(t.Context(), api.Spec{})
	rig.WantError(t, err, api.CodeForbidden, "only for jobs")
	_, document := d.Raw("GET", "/openapi.json", "")
	var described struct{ Paths map[string]map[string]any }
	rig.Check(t, json.Unmarshal([]byte(document), &described))
	var open []string
	for path, methods := range described.Paths {
		rest, found := strings.CutPrefix(path, "/v1/sandboxes/{id}")
		for method := range methods {
			if method = strings.ToUpper(method); !found || method+rest == "DELETE" {
				continue
			}
			status, reply := d.Raw(method, "/v1/sandboxes/"+sandbox+rest, "")
			for _, required := range []string{"path", "pattern"} {
				if strings.Contains(reply, required+": this query parameter is required") {
					status, reply = d.Raw(method, "/v1/sandboxes/"+sandbox+rest+"?"+required+"=a", "")
				}
			}
			if status != 403 {
				open = append(open, method+rest)
			}
		}
	}
	if slices.Sort(open); !slices.Equal(open, []string{"GET", "GET/attestation"}) {
		t.Errorf("these routes are open: %v", open)
	}

	// A reload leaves a running job alone, and holds one that waits to the new rules.
	d.Reload(profile + "kinds: {sh: {users: [], " + shell + "}}")
	_, err = d.Delete(t.Context(), sandbox)
	rig.Check(t, err)
	q.want(id, api.JobFailed, "deleted")
	q.want(waiting, api.JobFailed, "configuration changed")
}

func TestNothingButItsLogHoldsWhatAJobWasGiven(t *testing.T) {
	t.Parallel()
	const secret = "hunter2"
	kinds := config("echo: command: [sh, -c, 'cat $0; echo $1; seq 100000', '{input}'], positionals: [name], max_log: 128KiB")
	d, q := start(t, rig.Options{Config: kinds})
	id := q.submit(api.JobSpec{Kind: "echo", Args: []string{secret}, Input: json.RawMessage(`["` + secret + `", 1.10]`)})

	var followed strings.Builder
	job, err := q.WaitJob(t.Context(), id, &followed)
	rig.Check(t, err)

	log := followed.String()
	if !strings.HasPrefix(log, `["hunter2",1.10]hunter2`+"\n1\n") || !strings.HasSuffix(log, "\n100000\n") || len(log) > 128<<10 || log != q.log(id) {
		t.Errorf("the log has %d bytes, and starts %.40q", len(log), log)
	}
	if result := job.Result; result.StdoutBytes != 588895+24 || !result.StdoutTruncated || result.Stdout == "" || !strings.HasSuffix(log, result.Stdout) {
		t.Errorf("the result counts %d bytes, and holds %d", result.StdoutBytes, len(result.Stdout))
	}
	var states []api.JobState
	for _, event := range d.Logged(api.EventJobState) {
		var data struct{ State api.JobState }
		rig.Check(t, json.Unmarshal(event.Data, &data))
		states = append(states, data.State)
	}
	if fmt.Sprint(states) != "[queued running succeeded]" || strings.Contains(d.Log(), secret) {
		t.Errorf("events = %v, and the daemon's log is\n%s", states, d.Log())
	}
	_, metrics := d.Raw("GET", "/metrics", "")
	rig.WantText(t, metrics, `sandboxd_jobs_total{kind="echo",state="succeeded"} 1`, `sandboxd_jobs{state="running"} 0`)
	d.Stop()
	logPath := filepath.Join(d.StateDir, "job-logs", id+".log")
	rig.Check(t, filepath.Walk(d.StateDir, func(name string, info fs.FileInfo, err error) error {
		if content, _ := os.ReadFile(name); strings.Contains(string(content), secret) != (name == logPath) || name == logPath && info.Mode() != 0o600 {
			t.Errorf("%s, of mode %s, is wrong to hold the secret or to lack it", name, info.Mode())
		}
		return err
	}))

	d.Configure(kinds + "retention: 1ms")
	d.Launch()
	rig.Eventually(t, "the job and its log are pruned", func() bool {
		_, err := os.Stat(logPath)
		return err != nil && len(q.all()) == 0
	})
}
