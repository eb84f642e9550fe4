//go:build integration

package promises_test

import (
	"fmt"
	"os/exec"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// stateConfig has the longest retention that there is, or the fixture's records would be pruned.
const stateConfig = `retention: 3650d
profiles: {default: {pool: 0, network: {allow: [pkg.test]}}}
kinds:
  greet: {command: [sh, -c, 'printf "héllo\n\377\n"; echo warning >&2; exit $0'], positionals: [int]}
  wait: {command: [sh, -c, 'echo begun; sleep 600'], grace: 1s}
`

const tenant = "Zoë/42"

// recordState has the daemon write a state directory, kills it, and notes what it says on opening that again.
func recordState(t *testing.T, r release) {
	rig.NeedRoot(t)
	r.write(t, stateConfigFile, stateConfig)
	d := rig.Start(t, rig.Options{Config: stateConfig})
	makeSandboxes(t, d)
	makeJobs(t, d)
	questions := questionsFor(t, d)
	time.Sleep(3 * time.Second) // nothing tells when the writes that lag behind have reached the disk
	d.Kill()
	d.AwaitNoContainers()
	rig.Output(t, exec.Command("tar", "--create", "--gzip", "--exclude", "./mounts", "--file", r.path(stateFile), "--directory", d.StateDir, "."))

	first := openState(t, r)
	second := openState(t, r)
	var answers []answer
	for _, q := range questions {
		said := q.ask(t, first)
		dropUnstable(said.Body, q.ask(t, second).Body)
		answers = append(answers, said)
	}
	writeRecords(t, r, answersFile, answers)
}

// dropUnstable removes from one opening's answer the fields in which another's differs, such as when a job was found lost.
func dropUnstable(kept, other any) {
	switch kept := kept.(type) {
	case []any:
		for i := range kept {
			dropUnstable(kept[i], other.([]any)[i])
		}
	case map[string]any:
		for name, value := range kept {
			otherValue := other.(map[string]any)[name]
			dropUnstable(value, otherValue)
			if losses(name, value, otherValue) != nil {
				delete(kept, name)
			}
		}
	}
}

func makeSandboxes(t *testing.T, d *rig.Daemon) {
	ctx := t.Context()
	for _, c := range []*client.Client{d.Client, d.WithTenant(tenant)} {
		box, err := c.Create(ctx, api.Spec{
			Name: "ended", Labels: map[string]string{"team": "Größe", "empty": ""}, Workdir: "/workspace/app", Owner: "owner",
			Limits: api.Limits{MemoryBytes: 128 << 20, CPUs: 0.5}, Network: api.Network{Mode: api.NetworkAllowlist},
		})
		rig.Check(t, err)
		_, err = c.Claim(ctx, box.ID, "owner", "worker-1")
		rig.Check(t, err)
		result, err := c.Exec(ctx, box.ID, api.Command{
			Shell: `getent hosts refused.test; mkdir sub && hostname >sub/naïve.txt && chmod 750 sub && ln -s sub/naïve.txt link`,
		})
		rig.Check(t, err)
		rig.WantExit(t, result, 0)
		_, err = c.Snapshot(ctx, box.ID, api.SnapshotSpec{Pointer: "local-snapshot://saved"})
		rig.Check(t, err)
		_, err = c.Delete(ctx, box.ID)
		rig.Check(t, err)
	}
	d.Box(api.Spec{Name: "expired", TTLSeconds: 2}).AwaitGone(api.EndExpired)
	d.Box(api.Spec{Name: "unfinished", Labels: map[string]string{"team": "other"}})
}

func makeJobs(t *testing.T, d *rig.Daemon) {
	ctx := t.Context()
	submit := func(c *client.Client, spec api.JobSpec) {
		_, err := c.SubmitJob(ctx, spec)
		rig.Check(t, err)
	}
	finish := func(c *client.Client, spec api.JobSpec) {
		submit(c, spec)
		_, err := c.WaitJob(ctx, spec.Name, nil)
		rig.Check(t, err)
	}
	finish(d.Client, api.JobSpec{Kind: "greet", Name: "succeeded", Args: []string{"0"}, Labels: map[string]string{"team": "Größe"}})
	finish(d.Client, api.JobSpec{Kind: "greet", Name: "failed", Args: []string{"3"}})
	finish(d.Client, api.JobSpec{Kind: "greet", Name: "skipped", Args: []string{"0"}, After: []string{"failed"}})
	finish(d.WithTenant(tenant), api.JobSpec{Kind: "greet", Name: "succeeded", Args: []string{"0"}})

	submit(d.Client, api.JobSpec{Kind: "wait", Name: "running"})
	rig.Eventually(t, "the job has begun", func() bool {
		_, log := d.Raw("GET", "/v1/jobs/running/log", "")
		return log == "begun\n"
	})
	submit(d.Client, api.JobSpec{Kind: "wait", Name: "queued", After: []string{"running"}})
	submit(d.Client, api.JobSpec{Kind: "wait", Name: "cancelled"})
	_, err := d.CancelJob(ctx, "cancelled")
	rig.Check(t, err)
}

// questionsFor asks after all that the daemon holds, in each way that it can be found.
func questionsFor(t *testing.T, d *rig.Daemon) []question {
	ctx := t.Context()
	const saved = "/v1/snapshots/content?pointer=local-snapshot://saved"
	questions := []question{
		{Target: "/v1/sandboxes"},
		{Target: "/v1/sandboxes?all=true"},
		{Target: "/v1/sandboxes?all=true&label=team=other"},
		{Target: "/v1/sandboxes?all=true", Tenant: tenant, RootOnly: true},
		{Target: "/v1/jobs"},
		{Target: "/v1/jobs?state=lost"},
		{Target: "/v1/jobs", Tenant: tenant, RootOnly: true},
		{Target: "/v1/snapshots?user=0"},
		{Target: "/v1/snapshots", Tenant: tenant, RootOnly: true},
		{Target: saved + "&user=0", Bytes: true},
		{Target: saved, Tenant: tenant, RootOnly: true, Bytes: true},
	}
	sandboxes, err := d.List(ctx, client.ListOptions{All: true})
	rig.Check(t, err)
	for _, sandbox := range sandboxes {
		questions = append(questions, question{Target: "/v1/sandboxes/" + sandbox.ID}, question{Target: "/v1/sandboxes/" + sandbox.ID + "/attestation"})
		if sandbox.Name != "" {
			questions = append(questions, question{Target: "/v1/sandboxes/" + sandbox.Name, Tenant: sandbox.Tenant, RootOnly: true})
		}
	}
	jobs, err := d.Jobs(ctx, client.JobOptions{})
	rig.Check(t, err)
	for _, job := range jobs {
		questions = append(questions,
			question{Target: "/v1/jobs/" + job.ID},
			question{Target: "/v1/jobs/" + job.ID + "/log", Bytes: true},
			question{Target: "/v1/jobs/" + job.Name, Tenant: job.Tenant, RootOnly: true})
	}
	// Only the events so far: those that an opening adds are not stored ones.
	var events int
	for _, err := range d.Events(ctx, client.EventOptions{}) {
		rig.Check(t, err)
		events++
	}
	return append(questions,
		question{Target: fmt.Sprintf("/v1/events?limit=%d", events)},
		question{Target: "/v1/events?sandbox_id=" + sandboxes[1].ID, Tenant: tenant, RootOnly: true})
}
